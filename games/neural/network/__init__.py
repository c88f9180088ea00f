"""A user's torch module: how it is copied, how its output is read, and its numbers as θ."""
