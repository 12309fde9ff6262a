"""Choosing and fitting models by calling `minimize`."""
