"""The registered metrics, by family."""
