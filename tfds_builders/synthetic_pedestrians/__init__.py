"""Generated pedestrians."""
