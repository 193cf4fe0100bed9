"""The section on scores along training: the runs' histories, its figures, and its notes."""
