"""The report, and the server that shows it for a live store."""
