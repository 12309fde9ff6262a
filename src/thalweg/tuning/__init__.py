"""Choosing a method's settings and its start."""
