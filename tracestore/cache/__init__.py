"""What is derived from the log and kept. Deleting it changes no answer."""
