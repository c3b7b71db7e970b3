"""The design over all rows, which can be scanned, changed block by block, and sampled."""
