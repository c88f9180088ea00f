"""Adversaries for games on data."""
