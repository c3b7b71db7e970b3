"""Least squares, covariance, refinement and the fit check."""
