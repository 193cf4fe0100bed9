"""Readers of the file formats that images come in."""
