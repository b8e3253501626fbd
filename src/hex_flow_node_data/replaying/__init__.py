"""The schedule and the player."""
