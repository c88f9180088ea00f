"""The experiments of the papers. Each is a scenario and an analysis of its runs."""
