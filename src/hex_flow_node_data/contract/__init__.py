"""What a set keeps in its recipe so that a policy which is trained on it can be run."""
