"""A run: its settings, its folder, and what can be done with it."""
