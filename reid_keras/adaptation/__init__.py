"""Adapts a model to a site's own cameras, from crops that need no names."""
