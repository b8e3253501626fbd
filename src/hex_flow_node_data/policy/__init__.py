"""Trained policies: scored on recorded rows, and run on a robot."""
