"""The studies of Zheng (2017) and Liu (2020), and the reports on them."""
