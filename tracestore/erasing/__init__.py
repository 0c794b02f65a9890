"""Copying a log into a new store, less the payloads that the user chooses."""
