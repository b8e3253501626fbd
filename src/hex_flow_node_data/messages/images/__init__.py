"""Frames and their codecs."""
