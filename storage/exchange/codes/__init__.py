"""Reads the codes and factors that a user gives, from a file or from arrays."""
