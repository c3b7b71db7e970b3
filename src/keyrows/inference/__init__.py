"""From a model's solution to standard errors, and the check of a fit to extreme rows."""
