"""The tests of our own kernels. They ship in the wheel, and are the engine's first customer."""
