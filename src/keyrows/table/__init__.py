"""The design over all rows: something to scan, to map, and to take rows from."""
