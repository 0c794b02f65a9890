"""Runs fixtures as tests."""
