"""Arrays, frames and files, as partitions with row numbers."""
