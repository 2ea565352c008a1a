"""Checks for kernels."""
