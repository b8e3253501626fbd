"""Config helpers, launch files and the launcher."""
