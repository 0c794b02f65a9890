"""An agent's records as conversations: finding them, searching them, and laying one out."""
