"""Datasets that code makes, with no download."""
