"""Finding the items of DATA, with their labels, splits and groups."""
