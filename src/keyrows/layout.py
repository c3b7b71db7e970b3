"""Where things lie in a row (1, x, y), and in a vector of coefficients of (1, x)."""

ONE = 0
X = slice(1, -1)
Y = -1
ONE_AND_X = slice(0, -1)
X_AND_Y = slice(1, None)

INTERCEPT = 0
SLOPES = slice(1, None)
