"""The solver of a working set. It runs on the host, in NumPy and compiled loops."""
