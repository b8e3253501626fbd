"""The live view, served in Foxglove's WebSocket protocol."""
