"""An agent rebuilt after the fact, from its stored calls, a desk and its broker's fills."""
