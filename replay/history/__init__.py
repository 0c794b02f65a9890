"""One agent's history: the fold, its facts and links, state versions, the mandate and orders."""
