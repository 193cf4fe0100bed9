"""Bundles: a study and its results, in a few files that another workspace can import."""
