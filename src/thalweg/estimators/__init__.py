"""Estimators. Only `public`, the imputer and the supervised ones import scikit-learn."""
