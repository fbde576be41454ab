"""Turns checkpoints of torchreid and fast-reid into ordinary runs."""
