"""CSV and TSV: find the header, cut checked records, parse them, and settle their types."""
