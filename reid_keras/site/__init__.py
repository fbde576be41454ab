"""What a site's own pictures say about it, with or without labels. NumPy and SciPy only."""
