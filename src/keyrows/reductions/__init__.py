"""Mergeable reductions over blocks of rows, each beside its kernel."""
