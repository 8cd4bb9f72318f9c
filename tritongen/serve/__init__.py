"""Finding Triton, building its command line, and supervising it."""
