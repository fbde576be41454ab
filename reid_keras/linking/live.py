"""Lasting ids for tracks that finish one after another."""

import collections
import dataclasses

import numpy as np

from reid_keras.data.labels import Time, clean_name, parse_time
from reid_keras.errors import ReidError
from reid_keras.inference.extractor import Extractor
from reid_keras.linking.impostor_threshold import impostor_threshold
from reid_keras.vectors import unit

_FALSE_JOIN_RATE = 0.05
_REMEMBERED_SCORES = 4096
_SCORES_PER_TRACK = 32
_REMEMBERED_TRACKS = 32


@dataclasses.dataclass
class _Person:
    """`total` is the sum of their tracks' embeddings, and `spans` has their latest tracks' cameras, starts and ends."""

    total: np.ndarray
    last_seen: float
    spans: collections.deque[tuple[str, float, float]]


class LiveLinker:
    """Gives each finished track an anonymous id, which is an earlier track's if both show one person.

    It keeps one embedding a person and no picture. It is told no threshold: it takes the model's calibration, or else
    measures how alike different people are. `reid_keras.link` sees all tracks at once, and so decides better.

    Args:
        model: the model whose embeddings it is given.
        forget_after: seconds after which someone who has not been seen is forgotten.
        max_people: beyond this many, the person who has been away longest is forgotten.

    Example:
        model = reid_keras.load()
        linker = LiveLinker(model, forget_after=600)
        person = linker.assign(model.embed("someone.jpg"), camera="gate", start=0.0, end=4.5)
    """

    def __init__(self, model: Extractor, forget_after: float = 3600.0, max_people: int = 2000) -> None:
        if not forget_after > 0 or max_people < 1:
            raise ReidError(f"Got forget_after={forget_after} and max_people={max_people}. Both must be above 0.")
        self._size = model.embedding_size
        self._calibration = model.calibration
        self._forget_after = forget_after
        self._max_people = max_people
        self._people: dict[int, _Person] = {}
        self._impostors: collections.deque[float] = collections.deque(maxlen=_REMEMBERED_SCORES)
        self._last_id = 0

    def __len__(self) -> int:
        """How many people it remembers."""
        return len(self._people)

    def assign(self, embeddings: np.ndarray, start: Time, end: Time, camera: str | int = "") -> int:
        """The id, from 1, of a track's person.

        Args:
            embeddings: those of a few of the track's pictures, as rows. Rows of zeros, for empty boxes, are left out.
            start: when the track began, as seconds or as a datetime.
            end: when it ended. Tracks that overlap in one camera never get one id.
            camera: the camera's name.

        Example:
            person = LiveLinker(model).assign(model.embed("sightings"), start=0.0, end=4.5, camera="gate")
        """
        embedding = self._mean(embeddings)
        span = (clean_name(camera), _seconds(start), _seconds(end))
        if span[1] > span[2]:
            raise ReidError(f"A track cannot end at {end}, before its start at {start}.")
        self.forget(start)
        number = self._match(embedding, span) if self._people and embedding.any() else None
        if number is None:
            self._last_id += 1
            number = self._last_id
            self._people[number] = _Person(
                np.zeros_like(embedding), span[2], collections.deque(maxlen=_REMEMBERED_TRACKS)
            )
        person = self._people[number]
        person.total += embedding
        person.last_seen = max(person.last_seen, span[2])
        person.spans.append(span)
        if len(self._people) > self._max_people:
            del self._people[min(self._people, key=lambda other: self._people[other].last_seen)]
        return number

    def forget(self, now: Time) -> None:
        """Forgets those who have been away too long. `assign` does so too; call this while no tracks come."""
        oldest = _seconds(now) - self._forget_after
        self._people = {number: person for number, person in self._people.items() if person.last_seen >= oldest}

    def _mean(self, embeddings: np.ndarray) -> np.ndarray:
        rows = np.atleast_2d(np.asarray(embeddings, np.float32))
        if rows.shape[1:] != (self._size,) or not len(rows) or not np.isfinite(rows).all():
            raise ReidError(f"Got embeddings of shape {rows.shape}. Give finite rows of {self._size}, at least one.")
        return unit(unit(rows).sum(axis=0))

    def _match(self, embedding: np.ndarray, span: tuple[str, float, float]) -> int | None:
        numbers = list(self._people)
        known = unit(np.array([person.total for person in self._people.values()]))
        scores = self._calibration.scores(embedding[None], known)[0] if self._calibration else known @ embedding
        threshold = self._threshold()
        candidates = (row for row in np.argsort(-scores) if scores[row] > threshold and known[row].any())
        best = next((row for row in candidates if not _overlaps(span, self._people[numbers[row]])), None)
        impostors = scores[known.any(axis=1) & (np.arange(len(scores)) != best)]
        self._impostors.extend(impostors[-_SCORES_PER_TRACK:].tolist())
        return None if best is None else numbers[best]

    def _threshold(self) -> float:
        count = len(self._people)
        if self._calibration:
            return self._calibration.threshold(_FALSE_JOIN_RATE, count)
        return impostor_threshold(np.array(self._impostors), count)


def _overlaps(span: tuple[str, float, float], person: _Person) -> bool:
    camera, start, end = span
    return any(other == camera and start <= last and first <= end for other, first, last in person.spans)


def _seconds(time: Time) -> float:
    parsed = parse_time(time)
    if parsed is None:
        raise ReidError("A track needs its start and its end, as seconds or as datetimes.")
    return parsed.timestamp()
