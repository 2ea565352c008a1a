"""A project's own tests on harder inputs: `kernelbite stress`, the hunt in plain suites, and tolerances."""
