"""A set's choices: what they are, their file, and how flags and the robot are worked into them."""
