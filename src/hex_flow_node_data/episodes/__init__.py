"""The file format: writer, reader, manifest, numbering and recovery."""
