"""Schemas, codecs and images: data in, data out."""
