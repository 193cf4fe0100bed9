"""The section on a search: its trials as numbers, its figures, and its notes and tables."""
