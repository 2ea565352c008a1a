"""The files of a project that nvcc builds: each kernel cut out of its host code, and the launches in that code."""
