"""Turns the arguments that users pass into checked tensors, in the order of the data."""
