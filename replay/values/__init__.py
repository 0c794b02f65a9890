"""Exact JSON, and the amounts, pointers, patches and times in it."""
