"""`hex-flow-data demo`, and its two synthetic robots."""
