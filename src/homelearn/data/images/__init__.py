"""Turning one item into pixels."""
