"""The records' models, and parsing them."""
