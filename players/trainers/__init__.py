"""Defenders for games on data."""
