"""Rows of features with their names and labels: computing, writing and reading them."""
