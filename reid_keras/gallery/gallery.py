"""The gallery as users see it."""

import functools
import logging
import os
import shutil
import threading
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from reid_keras.data.image_files import file_digest, find_images
from reid_keras.errors import ReidError
from reid_keras.evaluation.calibration import Calibration
from reid_keras.files import atomic
from reid_keras.gallery.search import SearchResult, rank_shortlist
from reid_keras.gallery.shortlists import Shortlists
from reid_keras.gallery.sketches import erase_sketches, sketch_new_pictures
from reid_keras.gallery.store import Entry, Store
from reid_keras.inference.extractor import Extractor
from reid_keras.inference.loading import load_extractor
from reid_keras.ranking.similarity import unit
from reid_keras.runs import DEFAULT_PRESET, Run, is_server
from reid_keras.settings import SearchSettings

log = logging.getLogger(__name__)

File = str | Path

_DATABASE = "gallery.sqlite"
_QUERIES_AT_ONCE = 64


class Gallery:
    """A folder with a copy of one model, and that model's features of stored pictures. It holds no pixels.

    The model is loaded when first needed, so listing and removing do without TensorFlow.
    """

    def __init__(self, folder: File, precision: str = "auto", model: File = "") -> None:
        """Opens an existing gallery. `model` is its model elsewhere, such as on a server."""
        self.folder, self._precision, self._model = Path(folder).expanduser(), precision, model
        if not self.exists(self.folder):
            raise ReidError(
                f"--gallery={folder} is no gallery. "
                f"Create one with the index command and --model={DEFAULT_PRESET} or a run."
            )
        self._store = Store(self.folder / _DATABASE)
        self._shortlists = Shortlists(self._store)
        self._lock = threading.Lock()  # One connection has one transaction at a time.

    @staticmethod
    def exists(folder: File) -> bool:
        return (Path(folder).expanduser() / _DATABASE).is_file()

    @classmethod
    def create(cls, folder: File, model: File = DEFAULT_PRESET, precision: str = "auto") -> Self:
        """Opens the gallery of `model` at `folder`, making it if need be. `model` is a run, a preset or a URL."""
        folder, run = Path(folder).expanduser().resolve(), None if is_server(model) else Run.trained(model)
        if folder.exists() and (folder.is_file() or any(folder.iterdir())) and not cls.exists(folder):
            raise ReidError(f"--gallery={folder} holds other files. Give a new or empty folder.")
        engine, own = load_extractor(model, precision), Run(folder)
        try:
            if not cls.exists(folder):
                with atomic(folder) as draft:
                    draft.mkdir()
                    Store.create(draft / _DATABASE, engine.model_id, engine.feature_size, engine.embedding_size)
                    if run:
                        shutil.copyfile(run.model, Run(draft).model)
        except ReidError:
            if not cls.exists(folder):  # Else another writer was first.
                raise
        gallery = cls(folder, precision, model)
        gallery._check_model(engine.model_id, f"--model={model}")
        gallery.engine = engine
        if run and not own.model.exists():  # It was made through a server.
            with atomic(own.model) as draft:
                shutil.copyfile(run.model, draft)
        # A run brings its latest. A preset's or a server's must not replace one that was measured on site.
        if engine.calibration and (not own.calibration.exists() or (run and not run.is_preset)):
            engine.calibration.write(own.calibration)
        return gallery

    @property
    def model(self) -> File:
        """Where the model is loaded from."""
        if not self._model and not Run(self.folder).model.exists():
            raise ReidError(f"The gallery {self.folder} holds no model.keras. Give its server or its run as --model.")
        return self._model or self.folder

    @functools.cached_property
    def engine(self) -> Extractor:
        engine = load_extractor(self.model, self._precision)
        self._check_model(engine.model_id, f"--model={self._model}" if self._model else str(Run(self.folder).model))
        return engine

    @functools.cached_property
    def calibration(self) -> Calibration | None:
        return Calibration.read(Run(self.folder).calibration, self.model_id)

    @property
    def model_id(self) -> str:
        return self._store.model_id

    def __len__(self) -> int:
        with self._lock, self._store.transaction():
            return self._store.fact("size")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.db.close()

    def preload(self) -> None:
        """Reads what search keeps in memory now, and not at the first search."""
        with self._lock, self._store.transaction():
            self._shortlists.refresh()

    def entries(self) -> list[Entry]:
        with self._lock, self._store.transaction():
            return self._store.entries()

    def find(self, image: File) -> Entry | None:
        """The stored picture with that file's content."""
        with self._lock, self._store.transaction():
            return self._store.find(file_digest(image))

    def add(self, images: File | Sequence[File], person: str | Sequence[str] = "") -> int:
        """Adds a folder or files, except those stored, and returns their number. `person` is a name, or one a file.

        Each chunk of files is stored as soon as it is embedded, so repeating an interrupted call finishes it.
        """
        images = find_images(images) if isinstance(images, File) else images
        people = [person] * len(images) if isinstance(person, str) else person
        entries = [Entry(os.path.abspath(image), name) for image, name in zip(images, people, strict=True)]
        digests = [file_digest(entry.name) for entry in entries]
        with self._lock, self._store.transaction():
            known = [self._store.find(digest) is not None for digest in digests]
        new, added = np.flatnonzero(np.logical_not(known)), 0
        for features in self.engine.stream([entries[row].name for row in new]) if len(new) else ():
            rows, new = new[: len(features)], new[len(features) :]
            added += self.add_features(features, [entries[i] for i in rows], [digests[i] for i in rows], self.model_id)
        with self._lock, self._store.transaction(write=True):
            for row in np.flatnonzero(known):
                self._is_stored(entries[row], digests[row])
        return added

    def add_features(
        self, features: np.ndarray, entries: Sequence[Entry], digests: Sequence[bytes], model_id: str
    ) -> int:
        """Adds features that the model `model_id` made, all or none. A picture is known by its digest."""
        self._check_model(model_id, "The features' model")
        features = self._checked(features)
        if not len(features) == len(entries) == len(digests):
            raise ReidError(f"Got {len(features)} rows of features, {len(entries)} entries and {len(digests)} digests.")
        with self._lock, self._store.transaction(write=True):
            new: dict[bytes, int] = {}
            repeats = [row for row, digest in enumerate(digests) if new.setdefault(digest, row) != row]
            rows = [row for digest, row in new.items() if not self._is_stored(entries[row], digest)]
            self._store.insert([entries[row] for row in rows], [digests[row] for row in rows], features[rows])
            for row in repeats:
                self._is_stored(entries[row], digests[row])
            sketch_new_pictures(self._store)
        return len(rows)

    def remove(self, person: str = "", images: File | Sequence[File] = ()) -> int:
        """Erases a person's pictures, and files or a folder by path or by content. Returns their number."""
        if isinstance(images, File):
            # The files may be gone by now, or may have been stored under other names.
            root = os.path.join(os.path.abspath(Path(images).expanduser()), "")
            below = [entry.name for entry in self.entries() if os.path.join(entry.name, "").startswith(root)]
            images = below + find_images(images, required=False) if images else []
        names = [os.path.abspath(image) for image in images]
        digests = [file_digest(name) for name in names if os.path.isfile(name)]
        with self._lock:
            with self._store.transaction(write=True):
                erased = self._store.delete([person] if person else [], names, digests)
                erase_sketches(self._store, erased)
            self._shortlists = Shortlists(self._store)  # Out of this process's memory too.
            self._store.compact()
        return len(erased)

    def search(self, query: File | Sequence[File], settings: SearchSettings | None = None) -> SearchResult:
        """Searches for one person, given one image file or several."""
        return self.search_many([query], settings)[0]

    def search_many(
        self, queries: Iterable[File | Sequence[File]], settings: SearchSettings | None = None
    ) -> list[SearchResult]:
        groups = [[query] if isinstance(query, File) else query for query in queries]
        if not groups or not all(groups):
            raise ReidError("A search needs at least one picture of each person sought.")
        features = np.concatenate(list(self.engine.stream([str(file) for group in groups for file in group])))
        return self.search_features(np.split(features, np.cumsum([len(group) for group in groups])[:-1]), settings)

    def search_features(
        self, queries: Sequence[np.ndarray] | np.ndarray, settings: SearchSettings | None = None
    ) -> list[SearchResult]:
        """Each query is the features [F] of one picture, or [n, F] of several pictures of one person."""
        settings, head, results = settings or SearchSettings(), self.engine.head, []
        for start in range(0, len(queries), _QUERIES_AT_ONCE):
            batch = [self._checked(np.atleast_2d(query)) for query in queries[start : start + _QUERIES_AT_ONCE]]
            centres = np.array([unit(head.embeddings(pictures)).mean(axis=0) for pictures in batch])
            with self._lock, self._store.transaction():
                size = self._store.fact("size")
                shortlists = self._shortlists.nearest(centres, max(settings.shortlist, settings.top))
                for pictures, ids in zip(batch, shortlists, strict=True):
                    # Each picture of the query is one more chance of a false match.
                    pairs = max(size, 1) * len(pictures)
                    threshold = (
                        self.calibration.threshold(settings.false_match_rate, pairs) if self.calibration else None
                    )
                    results.append(rank_shortlist(self._store, head, pictures, ids, threshold, settings))
        return results

    def _is_stored(self, entry: Entry, digest: bytes) -> bool:
        """A stored picture without a person gets `entry`'s, so that erasing that person finds it."""
        stored = self._store.find(digest)
        person = stored.person if stored else None
        if person == "" and entry.person:
            self._store.set_person(digest, entry.person)
        elif person and entry.person not in ("", person):
            log.warning(f"{entry.name} stays stored as {person!r}, not {entry.person!r}. Remove it to change that.")
        return person is not None

    def _check_model(self, model_id: str, what: str) -> None:
        if model_id != self.model_id:
            raise ReidError(
                f"{what} is not the model of the gallery {self.folder}, so their features cannot be compared. "
                "Use the gallery's own model, or index into a new gallery."
            )

    def _checked(self, features: np.ndarray) -> np.ndarray:
        features = np.asarray(features, np.float32)
        if features.shape[1:] != (self._store.feature_size,):
            raise ReidError(
                f"Got features of shape {features.shape}. This gallery's are {self._store.feature_size} wide."
            )
        if not (np.abs(features) <= np.finfo(np.float16).max).all():
            raise ReidError("The features hold NaN or values beyond 65,504. Embed the images again.")
        return features
