"""Galleries: stored pictures' features, and search among them."""

from reid_keras.data.pictures import Picture
from reid_keras.gallery.entry import Entry
from reid_keras.gallery.filters import Filter
from reid_keras.gallery.gallery import Gallery
from reid_keras.gallery.search import Hit, SearchResult

__all__ = ["Entry", "Filter", "Gallery", "Hit", "Picture", "SearchResult"]
