"""Reads the tables that users bring: Parquet, delimited text and npz."""
