"""Clocks, pairing and lineage: data in, data out."""
