"""The list of a folder's episodes, kept up to date and checked."""
