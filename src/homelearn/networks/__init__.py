"""Encoders, and the small networks that methods put on them."""
