"""Finding defects from good images alone."""
