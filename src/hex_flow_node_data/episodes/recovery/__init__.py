"""Whole files out of cut or damaged ones."""
