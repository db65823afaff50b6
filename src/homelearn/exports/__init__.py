"""Encoders as files that need no homelearn."""
