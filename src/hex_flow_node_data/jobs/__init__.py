"""Where work runs and where files are: a pool or a cluster, and paths or URLs."""
