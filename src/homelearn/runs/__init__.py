"""The run folder: its files, its format and its lock."""
