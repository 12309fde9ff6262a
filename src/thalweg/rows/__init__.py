"""Encoded rows, in memory or spilled to disk."""
