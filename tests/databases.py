"""Stores for tests, on SQLite and on a real PostgreSQL server."""
