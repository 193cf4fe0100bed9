"""Deleting, renaming and cleaning: what would go, and who still needs it."""
