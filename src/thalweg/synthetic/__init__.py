"""Checking synthetic rows against real ones."""
