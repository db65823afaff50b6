"""Testing features for redundancy."""
