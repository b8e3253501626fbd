"""The server's side of the Record screen."""
