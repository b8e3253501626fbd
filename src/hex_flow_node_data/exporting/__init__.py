"""Training sets: one module a format, run as jobs on a pool or a cluster."""
