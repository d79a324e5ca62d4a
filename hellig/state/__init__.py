"""Stored records and codecs."""
