"""Wording and escaping: the pieces that every message is made of."""
