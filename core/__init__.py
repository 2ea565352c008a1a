"""Error types, argument checks and constants. Only `kernelbite.core.errors` is public."""
