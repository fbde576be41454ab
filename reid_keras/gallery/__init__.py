"""Galleries: stored pictures' features, and search among them."""

from reid_keras.gallery.gallery import Gallery
from reid_keras.gallery.search import Hit, SearchResult
from reid_keras.gallery.store import Entry

__all__ = ["Entry", "Gallery", "Hit", "SearchResult"]
