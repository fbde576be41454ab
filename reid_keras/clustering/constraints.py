"""What cameras, tracks, times and names already say about who is who."""

import dataclasses
from typing import Self

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from reid_keras.ranking.similarity import row_blocks


@dataclasses.dataclass(frozen=True)
class Constraints:
    """Parallel arrays, with a row for each picture or track. What is not known is empty text, or NaN.

    Attributes:
        cameras: names.
        tracks: a tracker's ids, within each camera. Rows of one track are one person.
        starts, ends: when the row's track was first and last seen. Tracks that overlap in a camera are two people.
        people: names. Rows with one name are one person, and rows with two names are two.
    """

    cameras: np.ndarray
    tracks: np.ndarray
    starts: np.ndarray
    ends: np.ndarray
    people: np.ndarray

    @classmethod
    def of(
        cls,
        cameras: np.ndarray,
        tracks: np.ndarray | None = None,
        times: np.ndarray | None = None,
        people: np.ndarray | None = None,
    ) -> Self:
        """Of pictures. Each track lasts from its first picture's time to its last one's."""
        unknown = np.full(len(cameras), "")
        tracks = unknown if tracks is None else tracks
        times = np.where(tracks == "", np.nan, np.nan if times is None else times)
        track = _track_numbers(cameras, tracks)
        starts = np.full(len(times), np.nan)
        ends = starts.copy()
        np.fmin.at(starts, track, times)
        np.fmax.at(ends, track, times)
        return cls(cameras, tracks, starts[track], ends[track], unknown if people is None else people)

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(*(column[rows] for column in vars(self).values()))

    def known_groups(self) -> np.ndarray:
        """Numbers from 0, equal for rows that share a track or a name. A name counts for more than a track."""
        count = len(self.cameras)
        track = _track_numbers(self.cameras, self.tracks)
        name = np.unique(self.people, return_inverse=True)[1]
        is_named = self.people != ""
        # Where a tracker has swapped people, the track's names disagree, and then it joins only its unnamed rows.
        named_pairs = np.unique(np.column_stack([track, name])[is_named], axis=0)
        is_swapped = np.bincount(named_pairs[:, 0], minlength=count)[track] > 1
        follows_track = ~(is_named & is_swapped)
        rows = np.concatenate([np.flatnonzero(follows_track), np.flatnonzero(is_named)])
        hubs = np.concatenate([count + track[follows_track], 2 * count + name[is_named]])
        edges = sparse.coo_array((np.ones(len(rows), bool), (rows, hubs)), (3 * count, 3 * count))
        return np.unique(connected_components(edges, directed=False)[1][:count], return_inverse=True)[1]

    def camera_codes(self, groups: np.ndarray) -> np.ndarray:
        """A number for each group, equal for those that were seen only by one and the same camera."""
        camera = np.unique(self.cameras, return_inverse=True)[1]
        codes = np.empty(groups.max() + 1, int)
        codes[groups] = camera
        mixed = np.unique(groups[codes[groups] != camera])
        codes[mixed] = -1 - mixed
        return codes

    def conflicts(self, groups: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """[chosen, chosen]: which of those groups cannot be one person. `groups` has each row's."""
        places = np.full(groups.max() + 1, -1)
        places[chosen] = np.arange(len(chosen))
        place = places[groups]
        is_named = np.zeros(len(chosen), bool)
        is_named[place[(place >= 0) & (self.people != "")]] = True
        conflicts = is_named[:, None] & is_named
        timed = np.flatnonzero((place >= 0) & np.isfinite(self.starts))
        timed = timed[np.unique(_track_numbers(self.cameras[timed], self.tracks[timed]), return_index=True)[1]]
        for camera in np.unique(self.cameras[timed]):
            rows = timed[self.cameras[timed] == camera]
            starts = self.starts[rows]
            ends = self.ends[rows]
            for block in row_blocks(len(rows), len(rows)):
                first, second = np.nonzero((starts[block, None] <= ends) & (starts <= ends[block, None]))
                conflicts[place[rows[block][first]], place[rows[second]]] = True
        np.fill_diagonal(conflicts, False)
        return conflicts


def _track_numbers(cameras: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """From 0. A row without a track is one of its own."""
    alone = np.where(tracks == "", np.arange(len(tracks)), -1)
    return np.unique(np.rec.fromarrays([alone, cameras, tracks]), return_inverse=True)[1]
