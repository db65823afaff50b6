"""What the training loop and the methods both stand on."""
