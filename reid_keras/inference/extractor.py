"""What commands, galleries and programs ask of a trained model, whether it runs here or on a server."""

import abc
import dataclasses
import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit

from reid_keras.data.flaws import find_flaws
from reid_keras.data.image_files import Encoded, open_image
from reid_keras.data.lineage import Lineage
from reid_keras.data.pictures import ImageLike, Picture, Pictures, as_pictures, is_one_picture
from reid_keras.data.reader import gather_pictures
from reid_keras.data.records import Records
from reid_keras.data.tracks.cutting import cut_boxes
from reid_keras.errors import ReidError, printable
from reid_keras.evaluation import LabelledFeatures
from reid_keras.inference.streaming import map_chunks
from reid_keras.ranking.shortlist import Affinities, Head
from reid_keras.site.calibration import Calibration
from reid_keras.site.camera_offsets import CameraOffsets
from reid_keras.vectors import unit

log = logging.getLogger(__name__)

# Is shown some rows of a call's images, and their resized pixels.
Inspector = Callable[[slice, np.ndarray], None]

# An engine compiles one form for a few pictures, and another for many. The largest goes first; see `Engine`.
_WARM_UP_COUNTS = (3, 1)

_UNCALIBRATED = "No verdict: thresholds differ from site to site. Run the calibrate command on crops of yours."


@dataclasses.dataclass(frozen=True)
class Comparison:
    """What `compare` says of two pictures.

    Attributes:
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
        size: the height and width that pictures are resized to.
        flip_average: whether each embedding is averaged with the mirror image's.
        precision: the arithmetic of the backbone.
        lineage: the data behind its weights.
        teacher_id: the `model_id` of the model whose galleries this one can search too, if there is one.
        camera_offsets: an adapted model's corrections, which every picture that names such a camera gets.
        calibration: thresholds that were measured at the user's site, if any were.

    Example:
        model = reid_keras.load()
        print(model.embed("photos").shape, model.compare("someone.jpg", "other.jpg"))
    """

    model_id: str
    feature_size: int
    embedding_size: int
    size: tuple[int, int]
    head: Head
    flip_average: bool
    precision: str
    lineage: Lineage
    teacher_id: str = ""
    camera_offsets: CameraOffsets = CameraOffsets()
    calibration: Calibration | None = None

    @abc.abstractmethod
    def features(
        self, images: Encoded, progress: str = "", whole: bool = True, inspect: Inspector | None = None
    ) -> np.ndarray:
        """Features [n, F] of encoded images, or without `whole` the embeddings. `progress` labels a progress bar."""

    @abc.abstractmethod
    def undecodable(self, images: Encoded) -> np.ndarray:
        """Which of the encoded images are broken."""

    def warm_up(self) -> None:
        """Does now the compiling that would slow the first calls. Nothing needs it but a bound on their latency.

        Example:
            model.warm_up()
        """
        blank = np.zeros((*self.size, 3), np.uint8)
        for count in _WARM_UP_COUNTS:
            self.embed([blank] * count)

    def _take_description(self, about: dict[str, Any], affinities: Affinities, where: str) -> None:
        """Sets the attributes from what an export says of its model."""
        self.model_id = about["model_id"]
        self.feature_size = about["feature_size"]
        self.embedding_size = about["embedding_size"]
        self.size = (about["height"], about["width"])
        self.flip_average = about["flip_average"]
        self.head = Head(affinities, about["walk_lambda"], about["walk_steps"], self.embedding_size)
        # Exports of 0.2.0 state none of these four.
        self.precision = about.get("precision", "unknown")
        self.lineage = Lineage.from_config(about) if "lineage" in about else Lineage()
        self.teacher_id = about.get("teacher_id", "")
        self.camera_offsets = CameraOffsets.from_config(about.get("camera_offsets", {}))
        if about["calibration"]:
            self.calibration = self.trusted(Calibration.from_config(about["calibration"], where))

    def trusted(self, calibration: Calibration | None) -> Calibration | None:
        """`calibration`, unless it was measured on a benchmark that this model was trained on."""
        held_out = [people for _, people in self.lineage.stages]
        return calibration if calibration and calibration.is_of_own_site(held_out) else None

    def labelled(self, records: Records, progress: str = "") -> LabelledFeatures:
        return records.labels(self.corrected(self.features(records.images, progress), records.cameras))

    def corrected(self, features: np.ndarray, cameras: Sequence[str] | np.ndarray) -> np.ndarray:
        """`features` without what each row's camera adds, if the model was adapted to that camera."""
        known = self.camera_offsets.offsets
        if not known:
            return features
        for camera in sorted(set(cameras) - {"", *known}):
            _warn_of_new_camera(str(camera), tuple(known))
        return self.camera_offsets.remove(features, np.array(cameras, str))

    def stream(self, pictures: Pictures) -> Iterator[np.ndarray]:
        """Yields the pictures' whole features a chunk at a time, in bounded memory.

        Args:
            pictures: what `embed` takes.

        Example:
            for features in model.stream("photos"):
                print(features.shape)
        """
        for chunk, features in map_chunks(self.features, gather_pictures(pictures), self.undecodable):
            yield self.corrected(features, [picture.camera for picture in chunk])

    def describe(self, pictures: list[Picture]) -> Iterator[Described]:
        """As `stream`, with each picture's flaw."""
        for chunk, (features, flaws) in map_chunks(self.describe_encoded, pictures, self.undecodable):
            yield Described(self.corrected(features, [picture.camera for picture in chunk]), flaws)

    def embed(self, images: Pictures) -> np.ndarray:
        """Unit vectors [n, embedding_size], whose dot products say how alike two people look.

        Args:
            images: one picture or many, a folder, a zip file or a manifest. A picture is a path, a file's bytes, a
                Pillow image, a uint8 array of RGB or grey, or a `Picture`.

        Example:
            first, second = model.embed(["someone.jpg", "other.jpg"])
            print(first @ second)
        """
        chunks = [unit(self.head.embeddings(features)) for features in self.stream(images)]
        return np.concatenate([np.empty((0, self.embedding_size), np.float32), *chunks])

    def embed_boxes(
        self, frame: np.ndarray, boxes: np.ndarray, colour_order: str, camera: str | int = ""
    ) -> np.ndarray:
        """Unit vectors [n, embedding_size] of the people in a frame. A box with nothing inside the frame gets zeros.

        Args:
            frame: uint8 [height, width, 3].
            boxes: [n, 4]: left, top, right and bottom, in pixels. They are clipped to the frame, and any further
                columns, such as a detector's confidence, are left out.
            colour_order: `bgr` for OpenCV's frames, or `rgb`. It has no default, since a wrong one shows no error.
            camera: the camera's name, for an adapted model's correction.

        Example:
            vectors = model.embed_boxes(np.zeros((480, 640, 3), np.uint8), [[100, 80, 160, 240]], "bgr")
        """
        crops = cut_boxes(frame, boxes, colour_order)
        embeddings = np.zeros((len(crops), self.embedding_size), np.float32)
        rows = [row for row, crop in enumerate(crops) if crop is not None]
        embeddings[rows] = self.embed([Picture(crop, camera=camera) for crop in crops if crop is not None])
        return embeddings

    def compare(
        self, first: Picture | ImageLike, second: Picture | ImageLike, false_match_rate: float = 0.01
    ) -> Comparison:
        """Says how alike two crops are and, with a calibration of your site, whether they show one person.

        Args:
            first: a picture.
            second: another picture.
            false_match_rate: the share of pairs of different people that may be called a match.

        Example:
            print(model.compare("someone.jpg", "other.jpg").similarity)
        """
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

    def describe_encoded(self, images: Encoded, progress: str = "", whole: bool = True) -> Described:
        """As `features`, with each image's flaw."""
        flaws = [""] * len(images)

        def inspect(rows: slice, pixels: np.ndarray) -> None:
            flaws[rows] = find_flaws(pixels, [open_image(bytes(image)).size for image in images[rows]])

        return Described(self.features(images, progress, whole, inspect), flaws)


@functools.lru_cache(256)
def _warn_of_new_camera(camera: str, known: tuple[str, ...]) -> None:
    names = ", ".join(map(printable, known))
    log.warning(f"The model has no correction for the camera {printable(camera)}. It was adapted to: {names}.")
