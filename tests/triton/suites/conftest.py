import gc

gc.set_threshold(100_000)  # importing torch and its compilers makes many objects, and next to no garbage
