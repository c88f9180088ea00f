"""The contract between a player and the scheduler, and its public check."""
