"""The processes: each reads its settings, wires the parts together and runs."""
