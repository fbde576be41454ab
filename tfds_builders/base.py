"""What all builders share: one record, and the splits train, query and gallery."""

import abc
import collections
import dataclasses
import io
import re
import tempfile
from collections.abc import Iterable, Iterator, Sized
from pathlib import PurePosixPath
from typing import IO, Any, ClassVar, NamedTuple

import tensorflow_datasets as tfds

from reid_keras.source import Source, SourceError

SPLITS = ("train", "query", "gallery")

Counts = tuple[int, int, int]


class Record(NamedTuple):
    image: bytes
    name: str
    identity: str
    camera: str


@dataclasses.dataclass(eq=False)
class Protocol(tfds.core.BuilderConfig):
    """One way to split a data set and score on it.

    Attributes:
        family: the protocol's name; its numbered random splits share it.
        split: which of those splits this is.
        single_shot: whether scoring draws one gallery image a person.
        official_images, official_people: the counts in train, query and gallery of a complete copy.
    """

    family: str = "standard"
    split: int = 0
    single_shot: bool = False
    official_images: Counts | None = None
    official_people: Counts | None = None


class _OfflineInfo(tfds.core.DatasetInfo):
    def initialize_from_bucket(self) -> None:
        """TFDS asks Google Cloud Storage about any data set not yet prepared. These are never there."""


class ReidBuilder(tfds.core.GeneratorBasedBuilder, skip_registration=True):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self) -> tfds.core.DatasetInfo:
        features = {
            "image": tfds.features.Image(shape=(None, None, 3)),
            "name": tfds.features.Text(),
            "identity": tfds.features.Text(),
            "camera": tfds.features.Text(),
        }
        return _OfflineInfo(
            builder=self,
            description=self.__doc__,
            features=tfds.features.FeaturesDict(features),
            supervised_keys=("image", "identity"),
        )

    def download_and_prepare(self, *, download_config: Any = None, **kwargs: Any) -> None:
        config = dataclasses.replace(download_config or tfds.download.DownloadConfig(), try_download_gcs=False)
        super().download_and_prepare(download_config=config, **kwargs)

    def _generate_examples(self, records: Iterable[Record]) -> Iterator[tuple[str, dict[str, Any]]]:
        for record in records:
            yield record.name, record._asdict() | {"image": io.BytesIO(record.image)}


class BenchmarkBuilder(ReidBuilder, skip_registration=True):
    """A data set that users bring: `manual_dir` is their folder or zip file."""

    MANUAL_DOWNLOAD_INSTRUCTIONS = "Get the data set from its authors. manual_dir is its folder or zip file."
    LAYOUT: ClassVar[str]
    # The protocol for a model that has trained on none of this set. Empty stands for the first.
    UNSEEN_PROTOCOL: ClassVar[str] = ""

    @classmethod
    @abc.abstractmethod
    def locate(cls, source: Source) -> str | None:
        """The prefix under which `source` holds this data set, or None if it does not."""

    @classmethod
    def recognises(cls, source: Source) -> bool:
        """Whether `source` is meant as a copy of this data set, and not only laid out like one."""
        return cls.locate(source) is not None

    @classmethod
    def is_meant(cls, source: Source, root: str, nickname: str, images: Sized) -> bool:
        """Users' own data may be laid out alike. So a copy needs the set's name in its path, or nearly its size.

        `nickname` is a pattern, and `images` are those that the first protocol uses.
        """
        path = "/".join(source.path.resolve().parts[-2:]) + f"/{root}"
        official = sum(cls.BUILDER_CONFIGS[0].official_images or ())
        is_named = re.search(rf"(?<![a-z])({nickname})(?![a-z])", path, re.IGNORECASE)
        return bool(is_named) or abs(len(images) - official) < 0.02 * official

    @abc.abstractmethod
    def records(self, source: Source, root: str) -> Iterable[tuple[str, Record]]:
        """Each image with its split under the builder's protocol."""

    def _split_generators(self, dl_manager: tfds.download.DownloadManager) -> dict[str, Any]:
        try:
            source = Source(dl_manager.manual_dir)
        except (OSError, AssertionError):  # That property accepts only folders.
            source = Source(dl_manager._manual_dir)
        root = self.locate(source)
        if root is None:
            raise SourceError(f"{source.path} is not a copy of {self.name}. Expected {self.LAYOUT}.")
        # Read now: TFDS would bury a SourceError under its own messages, and after the other splits' work.
        # The images wait on disk, since a set may not fit in memory.
        splits: dict[str, list[Record]] = {split: [] for split in SPLITS}
        waiting = {split: tempfile.TemporaryFile(dir=self.data_path) for split in SPLITS}  # noqa: SIM115
        sizes: dict[str, list[int]] = {split: [] for split in SPLITS}
        for split, record in self.records(source, root):
            sizes[split].append(waiting[split].write(record.image))
            splits[split].append(record._replace(image=b""))
        for split, records in splits.items():
            if not records:
                raise SourceError(f"{source.path} has no {split} images. Expected {self.LAYOUT}.")
            name, count = collections.Counter(record.name for record in records).most_common(1)[0]
            if count > 1:
                raise SourceError(f"{source.path} lists {name} {count} times. Restore the data set.")
        return {
            split: self._generate_examples(_refilled(splits[split], waiting[split], sizes[split])) for split in SPLITS
        }


def _refilled(records: list[Record], images: IO[bytes], sizes: list[int]) -> Iterator[Record]:
    with images:
        images.seek(0)
        for record, size in zip(records, sizes, strict=True):
            yield record._replace(image=images.read(size))


def parse_name(pattern: re.Pattern[str], name: str, example: str) -> re.Match[str]:
    match = pattern.match(PurePosixPath(name).name)
    if not match:
        raise SourceError(f"{name} is not named like {example}. Rename it or move it out of the data set.")
    return match
