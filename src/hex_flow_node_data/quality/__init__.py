"""Checks, and the verdict that follows from them."""
