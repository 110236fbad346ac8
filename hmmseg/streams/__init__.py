"""Inference on data that arrive in chunks."""
