"""Functions from arrays to results. They know no folder, network or terminal."""
