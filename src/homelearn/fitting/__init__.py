"""Taking a run from its first plan to its report."""
