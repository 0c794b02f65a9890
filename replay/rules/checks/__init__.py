"""The findings: a small function for each, grouped by the kind of record that it falls on."""
