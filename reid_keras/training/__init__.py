"""Objectives, batches, the training loop and whole runs."""

from reid_keras.onednn import prefer_onednn

prefer_onednn()
