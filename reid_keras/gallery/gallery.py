"""The gallery as users see it."""

import functools
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Self

import numpy as np

from reid_keras.data.labels import Time, clean_name, parse_time
from reid_keras.data.pictures import ImageLike, Picture, Pictures, as_pictures
from reid_keras.errors import ReidError
from reid_keras.files import atomic
from reid_keras.gallery import adding, care, moving
from reid_keras.gallery.entry import Entry
from reid_keras.gallery.filters import Filter
from reid_keras.gallery.search import Query, SearchResult
from reid_keras.gallery.searcher import Searcher, embed_queries, group_pictures
from reid_keras.gallery.store import Store
from reid_keras.inference.extractor import Extractor
from reid_keras.inference.loading import load_extractor
from reid_keras.runs import Run, is_onnx, is_server
from reid_keras.settings import SearchSettings
from reid_keras.site.calibration import Calibration
from reid_keras.zoo import DEFAULT_PRESET

File = str | Path

_DATABASE = "gallery.sqlite"


class Gallery:
    """A folder with a copy of one model, and that model's features of stored pictures. It holds no pixels.

    The model is loaded when first needed, so listing and removing do without TensorFlow. Threads may share a gallery.

    Args:
        folder: an existing gallery. `Gallery.create` makes one.
        precision: the arithmetic of the model's backbone.
        model: the gallery's model elsewhere, such as on a server; or, for searching, a student of that model.

    Example:
        with Gallery.create("people") as gallery:
            gallery.add("photos", camera="gate")
            print(gallery.search("someone.jpg").people[0])
    """

    def __init__(self, folder: File, precision: str = "auto", model: File = "") -> None:
        self.folder = Path(folder).expanduser()
        self._precision = precision
        self._model = model
        if not self.exists(self.folder):
            raise ReidError(f"--gallery={folder} is no gallery. Create one with the index command and --images.")
        self._store = Store(self.folder / _DATABASE)
        self._searcher = Searcher(self._store)

    @staticmethod
    def exists(folder: File) -> bool:
        return (Path(folder).expanduser() / _DATABASE).is_file()

    @classmethod
    def create(cls, folder: File, model: File = "", precision: str = "auto") -> Self:
        """Opens the gallery at `folder`, making it if need be.

        Args:
            folder: a gallery, or a new or empty folder.
            model: what `reid_keras.load` takes. Without it a gallery keeps its own, and a new one takes the default.
            precision: the arithmetic of the model's backbone.

        Example:
            with Gallery.create("visitors", "gsrw_fast_general") as visitors:
                print(len(visitors))
        """
        folder = Path(folder).expanduser().resolve()
        if not model and cls.exists(folder):
            return cls(folder, precision)
        model = model or DEFAULT_PRESET
        run = None if is_server(model) or is_onnx(model) else Run.trained(model)
        if folder.exists() and (folder.is_file() or any(folder.iterdir())) and not cls.exists(folder):
            raise ReidError(f"--gallery={folder} holds other files. Give a new or empty folder.")
        engine = load_extractor(model, precision)
        try:
            if not cls.exists(folder):
                with atomic(folder) as draft:
                    draft.mkdir()
                    Store.create(draft / _DATABASE, moving.model_facts(engine))
                    if run:
                        shutil.copyfile(run.model, Run(draft).model)
                    elif is_onnx(model):
                        shutil.copyfile(Path(model).expanduser(), Run(draft).onnx)
        except ReidError:
            if not cls.exists(folder):  # Else another writer was first.
                raise
        gallery = cls(folder, precision, model)
        gallery._check_model(engine.model_id, engine.flip_average, f"--model={model}")
        gallery.engine = engine
        own = gallery._own_run()
        if run and not own.model.exists():  # It was made through a server or an ONNX export.
            with atomic(own.model) as draft:
                shutil.copyfile(run.model, draft)
        if engine.calibration and not gallery.calibration:
            engine.calibration.write(own.calibration)
        return gallery

    @property
    def model(self) -> File:
        """Where the model is loaded from."""
        own = self._own_run()
        if self._model or own.onnx.exists():
            return self._model or own.onnx
        if not own.model.exists():
            raise ReidError(f"The gallery {self.folder} holds no model.keras. Give its server or its run as --model.")
        return own.folder

    @functools.cached_property
    def engine(self) -> Extractor:
        engine = load_extractor(self.model, self._precision)
        what = f"--model={self._model}" if self._model else str(self._own_run().model)
        if engine.teacher_id != self.model_id:  # A student may search. `add_features` refuses its features.
            self._check_model(engine.model_id, engine.flip_average, what)
        return engine

    @property
    def calibration(self) -> Calibration | None:
        """What the calibrate command measured for this gallery, as its file has it now."""
        if self.engine.model_id != self.model_id:  # A student's scores are lower than those that were measured.
            return None
        return self.engine.trusted(Calibration.read(self._own_run().calibration, self.model_id))

    @property
    def model_id(self) -> str:
        return self._store.model_id

    def __len__(self) -> int:
        with self._store.transaction():
            return self._store.fact("size")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._store.db.close()

    def preload(self) -> None:
        """Reads what search keeps in memory now, and not at the first search.

        Example:
            gallery.preload()
        """
        with self._store.transaction():
            self._searcher.shortlists.refresh()

    def warm_up(self) -> None:
        """As `preload`, and it also loads and compiles the model, so that the first search is as quick as any.

        Example:
            gallery.warm_up()
        """
        self.preload()
        self.engine.warm_up()

    def entries(self) -> list[Entry]:
        with self._store.transaction():
            return self._store.entries()

    def find(self, image: Picture | ImageLike) -> Entry | None:
        """The stored picture with that content."""
        (digest,) = adding.digests_of(as_pictures([image]))
        with self._store.transaction():
            return self._store.find(digest)

    def add(
        self,
        images: Pictures,
        person: adding.Person = "",
        camera: str | int = "",
        time: Time | None = None,
        track: str | int = "",
        metadata: Mapping[str, object] | None = None,
        name_pattern: str = "",
    ) -> int:
        """Adds pictures, except those already stored, and returns their number.

        The labels given here replace the pictures' own. Each chunk is stored as soon as it is embedded, so repeating
        an interrupted call finishes it.

        Args:
            images: one picture or many, a folder, a zip file or a manifest.
            person: a name, or one for each picture.
            camera: the camera that took them.
            time: when they were taken, as a datetime, a text or seconds since 1970.
            track: the tracker's id.
            metadata: values of your own, which a `Filter` can ask for.
            name_pattern: what the parts of a folder's paths mean, such as `{camera}/{person}_{any}.jpg`.

        Example:
            gallery.add("sightings", person="cy", camera="hall", time="2027-01-04 16:30")
        """
        labels = Picture("", "", camera, time, track, metadata)
        pictures = adding.label_pictures(images, person, name_pattern, labels)
        digests = adding.digests_of(pictures)
        entries = list(map(Entry.of, pictures, digests))
        with self._store.transaction(write=True):
            adding.check_people(self._store, entries)
            stored = [self._store.find(digest) is not None for digest in digests]
        new = np.flatnonzero(np.logical_not(stored)).tolist()
        added = 0
        done = 0
        for features, flaws in self.engine.describe([pictures[row] for row in new]) if new else ():
            rows = new[done : done + len(features)]
            done += len(features)
            for row, flaw in zip(rows, flaws, strict=True):
                entries[row] = entries[row]._replace(flaw=flaw)
            chunk_entries = [entries[row] for row in rows]
            chunk_digests = [digests[row] for row in rows]
            added += self.add_features(features, chunk_entries, chunk_digests, self.engine.model_id)
        if any(stored):
            with self._store.transaction(write=True):
                for row in np.flatnonzero(stored).tolist():
                    adding.complete_stored(self._store, entries[row], digests[row])
        adding.report([entries[row] for row in new])
        return added

    def add_features(
        self,
        features: np.ndarray,
        entries: Sequence[Entry],
        digests: Sequence[bytes],
        model_id: str,
        flip_average: bool | None = None,
    ) -> int:
        """Adds features that were made elsewhere, all or none, and returns how many were new.

        Args:
            features: [n, feature_size], as `Extractor.stream` yields them.
            entries: what is known of each picture.
            digests: bytes that stand for each picture's content. A picture with a stored digest is not added again.
            model_id: that of the model which made the features.
            flip_average: how they were made, if that may differ from the model's own setting.

        Example:
            (features,) = model.stream("other.jpg")
            gallery.add_features(features, [Entry("other.jpg", "bob")], [b"frame 17, box 2"], model.model_id)
        """
        self._check_model(model_id, flip_average, "The features' model")
        features = self._checked(features)
        if not len(features) == len(entries) == len(digests):
            raise ReidError(f"Got {len(features)} rows of features, {len(entries)} entries and {len(digests)} digests.")
        with self._store.transaction(write=True):
            self._store.check_not_moved(model_id)
            return adding.insert_new(self._store, features, [entry.cleaned() for entry in entries], digests)

    def remove(self, person: str | int = "", images: Pictures = (), before: Time | None = None) -> int:
        """Erases pictures for good, and returns how many went. It also finishes an erasure that was cut short.

        Args:
            person: erases all of this person's pictures.
            images: erases these files or folders, found by path or by content.
            before: erases everyone's pictures from before this time.

        Example:
            gallery.remove(before="2026-12-01")
        """
        paths, digests = care.identify(images)
        time = parse_time(before)
        if time and (clean_name(person) or paths or digests):
            raise ReidError("Erasing by time takes everyone's pictures. Leave out the person and the images.")
        with self._store.transaction(write=True):
            count = care.erase(self._store, clean_name(person), paths, digests, time)
            self._searcher = Searcher(self._store)  # Out of this process's memory too.
        if self.has_unfinished_erasure:
            self._store.compact()
        return count

    @property
    def has_unfinished_erasure(self) -> bool:
        """Whether the file may still hold stale copies of erased rows, as after a full disk. `remove` finishes it."""
        with self._store.transaction():
            return bool(self._store.fact("needs_compaction"))

    def rename(self, person: str | int, new_name: str | int) -> int:
        """Gives a person a name that nobody has yet. Returns the number of their pictures.

        Example:
            gallery.rename("ann", "Ann Lee")
        """
        with self._store.transaction(write=True):
            return care.rename(self._store, clean_name(person), clean_name(new_name), merge=False)

    def merge(self, person: str | int, into: str | int) -> int:
        """Gives a person's pictures to another person of the gallery. Returns their number.

        Example:
            gallery.merge("bob", into="ann")
        """
        with self._store.transaction(write=True):
            return care.rename(self._store, clean_name(person), clean_name(into), merge=True)

    def move(self, model: File, drop_missing: bool = False) -> list[str]:
        """Embeds the stored pictures' files again with another model. Repeating a killed move continues it.

        Args:
            model: a run or a preset.
            drop_missing: erases the pictures whose files are gone or have changed, which are otherwise an error.

        Returns:
            The names of the erased pictures.

        Example:
            gallery.move("gsrw_fast_general")
        """
        run = Run.trained(model, "move_to")
        engine = load_extractor(run.folder, self._precision)
        dropped = moving.move(self._store, engine, run, drop_missing)
        self._model = ""
        self.engine = engine
        return dropped

    def search(
        self,
        query: Pictures,
        settings: SearchSettings | None = None,
        camera: str | int = "",
        only: Filter | None = None,
    ) -> SearchResult:
        """Searches for one person.

        Args:
            query: one picture of them, or several.
            settings: how many hits to give, and how to rank and judge them.
            camera: the one that took the query, whose own look is then taken out.
            only: limits the stored pictures that are searched.

        Example:
            result = gallery.search("someone.jpg", camera="gate")
            print(result.match, result.people[0].person)
        """
        return self.search_many([query], settings, camera, only)[0]

    def search_many(
        self,
        queries: Pictures | Iterable[Pictures],
        settings: SearchSettings | None = None,
        camera: str | int = "",
        only: Filter | None = None,
    ) -> list[SearchResult]:
        """As `search`, for each of `queries`. A folder, a zip file or a manifest is a query for each picture.

        Example:
            for result in gallery.search_many("sightings"):
                print(result.people[0].person)
        """
        groups = group_pictures(queries)
        with self._store.transaction():
            self._searcher.labels.passing(only)  # A wrong filter is refused before any long work.
        return self._search(embed_queries(self.engine, groups, clean_name(camera)), settings, only)

    def search_features(
        self,
        queries: Sequence[np.ndarray] | np.ndarray,
        settings: SearchSettings | None = None,
        camera: str | int = "",
        only: Filter | None = None,
    ) -> list[SearchResult]:
        """As `search_many`, where a query is the features [F] of one picture, or [n, F] of one person's pictures.

        Example:
            (features,) = model.stream("sightings")
            results = gallery.search_features(features)
        """
        groups = [self._checked(np.atleast_2d(query)) for query in queries]
        camera = clean_name(camera)
        return self._search(
            [Query(each, np.full(len(each), camera), [""] * len(each)) for each in groups], settings, only
        )

    def _search(self, queries: list[Query], settings: SearchSettings | None, only: Filter | None) -> list[SearchResult]:
        return self._searcher.search(queries, self.engine, self.calibration, settings or SearchSettings(), only)

    def _own_run(self) -> Run:
        with self._store.transaction():
            return Run(moving.model_folder(self._store))

    def _check_model(self, model_id: str, flip_average: bool | None, what: str) -> None:
        own_run = self._own_run()
        if model_id != self.model_id:
            raise ReidError(
                f"{what} is not the model of the gallery {self.folder}, so their features cannot be compared. "
                "Use the gallery's own model, move the gallery with --move_to, or index into a new one."
            )
        if flip_average is None:
            return
        with self._store.transaction():
            own = self._store.fact("flip_average")
        if own is None and own_run.model.exists():  # Version 1 did not record it.
            own = own_run.model_settings()["flip_average"]
        if own is not None and bool(own) != flip_average:
            flag = "--flip_average" if own else "--noflip_average"
            raise ReidError(
                f"{what} averages with mirror images otherwise than {self.folder} does. Run it with {flag}."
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
