"""The only modules that import zenoh."""
