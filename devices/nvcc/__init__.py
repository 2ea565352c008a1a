"""nvcc, as a build meets it: a toolkit of ours around the real compiler, whose programs link the stand-in libcudart."""
