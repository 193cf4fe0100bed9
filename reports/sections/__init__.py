"""The sections that any study can have, one per file."""
