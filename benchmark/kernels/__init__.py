"""Fused CPU kernels for the parts of an update that PyTorch would spend on moving memory."""
