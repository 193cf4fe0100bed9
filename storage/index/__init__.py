"""The SQL index over a workspace: its schema, collector and queries."""
