"""The tour that `tracestore demo` gives, and the example agent in it."""
