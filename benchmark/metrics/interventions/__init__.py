"""Scores that hold one factor fixed and vary the others."""
