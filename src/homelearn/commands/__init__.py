"""One public function for each command: open, embed, call a task, write."""
