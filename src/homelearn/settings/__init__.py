"""From defaults, a recipe, a file and flags, to the settings of a run."""
