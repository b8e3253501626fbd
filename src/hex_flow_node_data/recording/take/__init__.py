"""A take while it runs: its file, its labels, and what became of earlier ones."""
