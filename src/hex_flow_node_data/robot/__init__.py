"""What the robot is: its file, its parts in one episode, and the draft that stands in for a file."""
