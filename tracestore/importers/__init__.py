"""Bringing files into the log: our own records, and what other tools write."""
