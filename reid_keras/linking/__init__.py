"""Joins a tracker's tracks into people, across gaps and cameras."""

from reid_keras.linking.linked import LinkedTrack, LinkedTracks
from reid_keras.linking.live import LiveLinker

__all__ = ["LinkedTrack", "LinkedTracks", "LiveLinker"]
