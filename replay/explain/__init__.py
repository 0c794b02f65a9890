"""A history in words: causes, narration, and what `why`, `timeline` and `show` tell."""
