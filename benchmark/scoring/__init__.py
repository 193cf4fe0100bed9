"""What a metric is, and what it is given: tables, encoders and random draws."""
