"""Sending work to this machine or a cluster. The driver and `status` import no torch."""
