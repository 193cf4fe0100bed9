"""Methods without a posterior: an image has one code."""
