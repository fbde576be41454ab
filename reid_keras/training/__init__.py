"""Objectives, batches, the training loop and whole runs."""
