"""What the attacks on a network share, and the judge that measures robust accuracy."""
