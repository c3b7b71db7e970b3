"""Where reductions run: on threads, or on Dask."""
