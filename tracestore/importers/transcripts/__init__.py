"""Chat transcripts of each provider, as decisions, requests and responses."""
