"""select, fit and screen: the order of the steps, the results and the model file."""
