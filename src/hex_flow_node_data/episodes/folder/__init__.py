"""Folders of episodes: their names, finding and filtering them, and what is cached of them."""
