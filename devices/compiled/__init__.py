"""One kernel of a project that nvcc has built, compiled again by itself and launched in the original's place."""
