"""The models that can be fitted. Each finds its own coefficients on a table."""
