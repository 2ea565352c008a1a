"""Hand-written bugs and waivers for our own kernels."""
