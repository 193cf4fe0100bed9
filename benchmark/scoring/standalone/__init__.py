"""Scores a table or an encoder that comes from outside a study."""
