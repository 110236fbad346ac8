"""Choosing which states to look up, and decoding with the answers."""
