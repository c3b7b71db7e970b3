"""Least squares with the effects of factors absorbed. See docs/absorbed.md.

The absorbed factor with the most levels is called the large one, and the others are small. Their
levels are the large levels and the small levels, and the small ones are numbered end to end. Two
levels meet in a row that has both, and the meetings are a table of the weight of those rows.

`within.py` has the steps in order.
"""
