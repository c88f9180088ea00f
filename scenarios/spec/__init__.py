"""Reads a scenario and plans its runs."""
