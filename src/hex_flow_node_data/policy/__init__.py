"""Trained policies: scored on recorded rows."""
