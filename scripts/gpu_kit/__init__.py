"""The GPU kit: `pack.py` makes it, and `kit.py` runs in it."""
