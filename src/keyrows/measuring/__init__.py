"""A study whose responses are costly: rounds, a proxy, a focus, and the errors to expect."""
