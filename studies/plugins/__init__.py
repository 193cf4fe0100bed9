"""Users' own components: loading them, and keeping their results honest."""

ENTRY_POINTS = "disbench.plugins"  # the group under which installed packages offer components
