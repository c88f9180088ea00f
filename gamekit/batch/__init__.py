"""Many matches as one computation."""
