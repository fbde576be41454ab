"""What commands, galleries and programs ask of a trained model, whether it runs here or on a server."""

import abc
import dataclasses
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit

from reid_keras.data.flaws import find_flaws
from reid_keras.data.image_files import Encoded, open_image
from reid_keras.data.lineage import Lineage
from reid_keras.data.pictures import ImageLike, Picture, Pictures, as_pictures, is_one_picture
from reid_keras.data.reader import gather_pictures
from reid_keras.data.records import Records
from reid_keras.errors import ReidError
from reid_keras.evaluation import LabelledFeatures
from reid_keras.inference.streaming import map_chunks
from reid_keras.ranking.shortlist import Head
from reid_keras.site.calibration import Calibration
from reid_keras.vectors import unit

# Is shown some rows of a call's images, and their resized pixels.
Inspector = Callable[[slice, np.ndarray], None]

_UNCALIBRATED = "No verdict: thresholds differ from site to site. Run the calibrate command on crops of yours."


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Attributes:
    similarity: the cosine of the two embeddings.
    probability: that they are one person. With a calibration it passes 0.5 exactly where `match` turns true.
    match: the verdict, or None if no threshold was measured at your site.
    note: why there is no verdict, or which picture is no crop of a person.
    """

    similarity: float
    probability: float
    match: bool | None
    note: str = ""


class Described(NamedTuple):
    """Some pictures' features, and for each the reason why it is no crop of a person, or nothing."""

    features: np.ndarray
    flaws: list[str]


class Extractor(abc.ABC):
    """A trained model, as `reid_keras.load` returns it.

    Attributes:
        model_id: equal for two models whose features may be compared, if `flip_average` is too.
        feature_size, embedding_size: a row of features begins with the embedding.
        flip_average: whether each embedding is averaged with the mirror image's.
        precision: the arithmetic of the backbone.
        lineage: the data behind its weights.
        calibration: thresholds that were measured at the user's site, if any were.

    Example:
        model = reid_keras.load()
        print(model.embed("photos").shape, model.compare("someone.jpg", "other.jpg"))
    """

    model_id: str
    feature_size: int
    embedding_size: int
    head: Head
    flip_average: bool
    precision: str
    lineage: Lineage
    calibration: Calibration | None = None

    @abc.abstractmethod
    def features(
        self, images: Encoded, progress: str = "", whole: bool = True, inspect: Inspector | None = None
    ) -> np.ndarray:
        """Features [n, F] of encoded images, or without `whole` the embeddings. `progress` labels a progress bar."""

    @abc.abstractmethod
    def undecodable(self, images: Encoded) -> np.ndarray:
        """Which of the encoded images are broken."""

    def trusted(self, calibration: Calibration | None) -> Calibration | None:
        """`calibration`, unless it was measured on a benchmark that this model was trained on."""
        held_out = [people for _, people in self.lineage.stages]
        return calibration if calibration and calibration.is_of_own_site(held_out) else None

    def labelled(self, records: Records, progress: str = "") -> LabelledFeatures:
        return records.labels(self.features(records.images, progress))

    def stream(self, pictures: Pictures) -> Iterator[np.ndarray]:
        """Their features, a chunk at a time, in bounded memory. It takes what `embed` takes."""
        return map_chunks(self.features, gather_pictures(pictures), self.undecodable)

    def describe(self, pictures: list[Picture]) -> Iterator[Described]:
        """As `stream`, with each picture's flaw."""
        return map_chunks(self._describe_chunk, pictures, self.undecodable)

    def embed(self, images: Pictures) -> np.ndarray:
        """Unit vectors [n, embedding_size] of one picture or many, or of a folder, a zip file or a manifest.

        A picture is a path, a file's bytes, a Pillow image, a uint8 array of RGB or grey, or a `Picture`.
        """
        chunks = [unit(self.head.embeddings(features)) for features in self.stream(images)]
        return np.concatenate([np.empty((0, self.embedding_size), np.float32), *chunks])

    def compare(
        self, first: Picture | ImageLike, second: Picture | ImageLike, false_match_rate: float = 0.01
    ) -> Comparison:
        """`false_match_rate` is the share of pairs of different people that may be called a match."""
        if not 0 < false_match_rate <= 0.5:
            raise ReidError(f"false_match_rate={false_match_rate} is out of range. Give more than 0 and at most 0.5.")
        if not (is_one_picture(first) and is_one_picture(second)):
            raise ReidError("compare takes two single pictures. For many, use embed or a Gallery.")
        chunks = list(self.describe(as_pictures([first, second])))
        features = np.concatenate([chunk.features for chunk in chunks])
        flaws = [flaw for chunk in chunks for flaw in chunk.flaws]
        embeddings = unit(self.head.embeddings(features))
        similarity = float(np.dot(*embeddings))
        if any(flaws):
            notes = [f"The {which} picture is {flaw}." for which, flaw in zip(("first", "second"), flaws, strict=True)]
            return Comparison(similarity, 0.0, False, " ".join(np.compress(list(map(bool, flaws)), notes)))
        calibration = self.calibration
        if not calibration:
            logit = self.head.score(features[None, :1], features[None, 1:]).item()
            return Comparison(similarity, float(expit(logit)), None, _UNCALIBRATED)
        impostor_rate = calibration.pair_rate(
            calibration.scores(embeddings[:1], embeddings[1:]).item(), false_match_rate
        )
        probability = false_match_rate / (false_match_rate + impostor_rate)
        return Comparison(similarity, probability, probability > 0.5)

    def _describe_chunk(self, images: list[bytes]) -> Described:
        flaws = [""] * len(images)

        def inspect(rows: slice, pixels: np.ndarray) -> None:
            flaws[rows] = find_flaws(pixels, [open_image(image).size for image in images[rows]])

        return Described(self.features(images, inspect=inspect), flaws)
