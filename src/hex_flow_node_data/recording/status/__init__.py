"""What a recorder says of itself: its status, its losses, and each take's summary."""
