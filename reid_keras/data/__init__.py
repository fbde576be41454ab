"""Records, their sources, sampling and decoding."""
