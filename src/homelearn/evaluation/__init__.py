"""Scoring frozen features with labels."""
