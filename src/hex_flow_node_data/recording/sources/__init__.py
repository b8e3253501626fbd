"""Where a recorder's messages come from."""
