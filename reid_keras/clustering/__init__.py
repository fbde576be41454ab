"""Finds the people among unnamed pictures or tracks, and a site's metric from them. NumPy and SciPy only."""
