"""The flight recorder for AI agents that act while the world changes under them."""
