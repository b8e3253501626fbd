"""What people say of an episode, in a file beside it."""
