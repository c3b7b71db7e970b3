"""The studies of Zheng (2017) and Liu (2020), declared over `compare`, and their reports."""
