"""The stand-in libcudart, through which compiled programs run on cuda-sim, and their launches are seen on a GPU."""
