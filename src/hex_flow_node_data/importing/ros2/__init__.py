"""ROS 2 bags as episodes."""
