"""Training sets: a small class a format, run as jobs on a pool or a cluster."""
