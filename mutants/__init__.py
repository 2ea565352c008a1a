"""The mutation engine. It has no public Python interface: use `kernelbite mutate` and `kernelbite gate`."""
