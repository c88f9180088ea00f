"""Turns saved runs into tables, figures and a page."""
