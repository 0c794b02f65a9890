"""The library that a live agent calls."""
