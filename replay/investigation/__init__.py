"""An agent's history, read for an investigation: in order, around a record, or for a value."""
