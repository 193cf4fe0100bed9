"""Statistics that several sections and claims share."""
