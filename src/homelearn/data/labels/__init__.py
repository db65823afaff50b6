"""The label table: its columns, which image each row names, and changing it."""
