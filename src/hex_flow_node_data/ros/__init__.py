"""ROS 2: what its messages mean, and how to receive them. Only this package imports rosbags and rclpy."""
