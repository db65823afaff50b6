"""Figures in, pages and plots out."""
