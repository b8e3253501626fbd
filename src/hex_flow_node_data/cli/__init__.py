"""The `hex-flow-data` command: one module a subcommand."""
