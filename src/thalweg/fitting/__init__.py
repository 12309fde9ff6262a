"""Choosing a model's settings, and training it by calling `minimize`."""
