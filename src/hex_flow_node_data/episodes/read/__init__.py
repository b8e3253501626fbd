"""One episode's messages, arrays and pictures."""
