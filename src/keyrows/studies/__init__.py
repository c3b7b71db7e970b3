"""Simulated data, comparisons of methods, and the published studies."""
