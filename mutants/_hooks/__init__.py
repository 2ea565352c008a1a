"""What runs inside a worker, between the tests and the device: each launch is observed, or given a mutant."""
