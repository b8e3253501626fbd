"""The server's side of Review and Overview."""
