"""How options are declared, checked and read. It imports no torch, so that help is quick."""
