"""Least squares with the effects of factors absorbed. See docs/absorbed.md."""
