"""Stopping, the clock, the trace and the status, written once for every method."""

from thalweg.driver.minimize import minimize

__all__ = ["minimize"]
