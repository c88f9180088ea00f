"""Plays the runs of a plan, and keeps them in a folder."""
