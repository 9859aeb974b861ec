"""A hunting game, after Section 3 of "Hunting Games"."""
