"""The files of a workspace, which hold the truth."""
