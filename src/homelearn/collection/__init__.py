"""A collection of images, and what is fitted to it. The commands and the page both call this."""
