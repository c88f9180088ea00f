"""Experiments, scenario files, sweeps, reports and the command line."""
