"""The only modules that run the Foxglove server."""
