"""A broker's export of fills, as CSV or JSON, read the way that it was really saved."""
