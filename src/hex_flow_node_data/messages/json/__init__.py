"""Messages as JSON, and the schemas that describe those."""
