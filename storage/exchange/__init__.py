"""Tables and results that come from elsewhere."""
