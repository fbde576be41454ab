"""The files that a trained model is used from."""
