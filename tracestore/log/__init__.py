"""The immutable, hash-chained log, on SQLite or PostgreSQL."""
