"""Exact equilibria of tables of payoffs."""
