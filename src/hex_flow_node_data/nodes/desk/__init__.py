"""`hex-flow-data record` and `run`: the operator's terminal, and the processes beside the recorder."""
