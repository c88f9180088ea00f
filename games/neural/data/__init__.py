"""The rows of a neural game: arrays that it copies, or a torch data set that it streams."""
