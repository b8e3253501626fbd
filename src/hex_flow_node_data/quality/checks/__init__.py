"""Each module finds one family of faults."""
