"""Published datasets, and their download."""
