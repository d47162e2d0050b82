"""`saltlib doctor`: checks of what this machine can run."""
