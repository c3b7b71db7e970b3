"""The stated limits. docs/limits.md gives the reasons."""

DESIGN_COLUMNS = 5_000
FACTOR_LEVELS = 5_000
ABSORBED_LEVELS = 5_000  # in all absorbed factors but the largest
ABSORBED_BYTES = 2_000_000_000  # of the sums that are kept for the levels of the largest
UNNAMED_FACTOR_LEVELS = 1_000  # for a text column that only `.` brings in
NUMERAL_LEVELS = 20  # for a text column outside C() whose values look like numbers
FORMULA_LENGTH = 200_000
FORMULA_NESTING = 50
FORMULA_POWERS = 5_000
POLYNOMIAL_DEGREE = 30
SPLINE_COLUMNS = 200
EXPANSION_STEPS = 3_000_000  # factors handled while a formula is multiplied out
FUNCTION_CELLS = 500_000_000  # of the design, which a function as a method gets as one array
HEADER_BYTES = 1 << 20  # from the start of a text file to the end of its header
RECORD_BYTES = 64 << 20  # one row of a text file
