"""Faster TensorFlow kernels for the same arithmetic. Models stay portable; this is applied around them."""
