"""hex-flow's tables, read and written by their binary schemas."""
