"""Every op twice on the CPU: `exact` from its definition, and `ordered` as the kernel computes it."""
