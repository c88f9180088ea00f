"""The part of a linear game that depends on whether it has two classes or many."""
