"""What measures a match from outside, so that no player marks its own work."""
