"""Which stored pictures a search looks at."""

import dataclasses
import json
import os
from collections.abc import Callable, Collection, Mapping
from typing import Any

import numpy as np

from reid_keras.data.labels import Time, clean_name, parse_time
from reid_keras.errors import ReidError, listing
from reid_keras.gallery.store import Store

_OWN_COLUMNS = ("person", "camera", "track")


@dataclasses.dataclass(frozen=True)
class Filter:
    """A picture must pass all that is given. One that lacks the camera, time or value asked about does not.

    Args:
        cameras: it is from one of these.
        after: it was taken then or later.
        before: it was taken earlier than that.
        where: its person, its track or its own metadata have these values.

    Example:
        gallery.search("someone.jpg", only=Filter(cameras=["gate"], after="2027-01-04 08:00", where={"shop": "north"}))
    """

    cameras: Collection[str] = ()
    after: Time | None = None
    before: Time | None = None
    where: Mapping[str, object] = dataclasses.field(default_factory=dict)

    def __post_init__(self) -> None:
        after = parse_time(self.after)
        before = parse_time(self.before)
        if after and before and after >= before:
            raise ReidError(f"No time is after {self.after} and before {self.before}. Swap the two.")


class Labels:
    """The columns that filters have asked about, in memory and indexed by id. It follows what any process writes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._rewrites = None
        self._columns: dict[str, np.ndarray] = {}
        self._codes: dict[str, dict[str, int]] = {}

    def passing(self, only: Filter | None) -> np.ndarray | None:
        """Whether each id passes, or None if all do."""
        if only is None:
            return None
        if self._rewrites != self._store.fact("rewrites"):
            self._rewrites = self._store.fact("rewrites")
            self._columns.clear()
            self._codes.clear()
        masks = [self._has_any(key, [str(value)]) for key, value in only.where.items()]
        if only.cameras:
            cameras = [only.cameras] if isinstance(only.cameras, str) else only.cameras
            masks.append(self._has_any("camera", cameras))
        after = parse_time(only.after)
        before = parse_time(only.before)
        if after:
            masks.append(self._times() >= after.timestamp())
        if before:
            masks.append(self._times() < before.timestamp())
        return np.logical_and.reduce(masks) if masks else None

    def _has_any(self, key: str, values: Collection[str]) -> np.ndarray:
        codes = self._codes.setdefault(key, {})

        def code(stored: Any) -> int:
            value = os.fsdecode(stored) if key in _OWN_COLUMNS else json.loads(stored or "{}").get(key, "")
            return codes.setdefault(clean_name(value), len(codes))

        column = self._column(f"key {key}", key if key in _OWN_COLUMNS else "metadata", code, np.int32(-1))
        wanted = list(map(clean_name, values))
        known = codes.keys() - {""} if key == "camera" or len(codes) < 2 else codes.keys()
        if not known:
            raise ReidError(f"No picture of the gallery has a {key}. Index them with one, or leave out that filter.")
        if key == "camera" and (unknown := [name for name in wanted if name not in known]):
            raise ReidError(f"The gallery has no camera {unknown[0]!r}. It has:{listing(sorted(known))}")
        passing = np.zeros(len(column), bool)
        for name in codes.keys() & wanted:
            passing |= column == codes[name]
        return passing

    def _times(self) -> np.ndarray:
        times = self._column("time", "time", lambda seconds: np.nan if seconds is None else seconds, np.float64("nan"))
        if np.isnan(times[-1]) and np.isnan(times).all():
            raise ReidError("No picture of the gallery has a time. Index them with one, or leave out that filter.")
        return times

    def _column(self, name: str, source: str, convert: Callable[[Any], Any], absent: np.generic) -> np.ndarray:
        column = self._columns.get(name, np.full(1, absent))
        new_ids = self._store.last_id() + 1 - len(column)
        if new_ids > 0:
            query = f"SELECT id, {source} FROM pictures WHERE id >= ?"
            rows = self._store.db.execute(query, (len(column),)).fetchall()
            converted = {stored: convert(stored) for stored in {row[1] for row in rows}}
            column = np.concatenate([column, np.full(new_ids, absent)])
            column[[row[0] for row in rows]] = [converted[row[1]] for row in rows]
            self._columns[name] = column
        return column
