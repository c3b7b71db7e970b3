"""Variable selection by lasso votes."""
