"""The local page. It calls the same tasks as the commands do."""
