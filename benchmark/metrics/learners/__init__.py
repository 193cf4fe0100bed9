"""The classifiers that metrics train."""
