"""The findings. Each is one small function, declared with `@finding` in one of these files."""

from importlib import import_module

# A record's findings are given by severity, and then in the order of these files.
for _name in ("claims", "dropped", "actions", "calls", "outcomes", "states", "references"):
    import_module(f"{__name__}.{_name}")
