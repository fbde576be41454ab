"""What commands, galleries and programs ask of a trained model, whether it runs here or on a server."""

import abc
import dataclasses
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.special import expit

from reid_keras.data.image_files import Encoded, find_images
from reid_keras.errors import ReidError
from reid_keras.evaluation.calibration import Calibration
from reid_keras.inference.streaming import Picture, Pictures, checked_chunks
from reid_keras.ranking.shortlist import Head
from reid_keras.ranking.similarity import unit


@dataclasses.dataclass(frozen=True)
class Comparison:
    """Attributes:
    similarity: the cosine of the two embeddings.
    probability: the head's, that they are one person, at the odds of a training batch.
    match: whether `similarity` passes the threshold; None if the model is not calibrated.
    """

    similarity: float
    probability: float
    match: bool | None


class Extractor(abc.ABC):
    """Attributes:
    model_id: equal for two models whose features may be compared.
    feature_size, embedding_size: a row of features begins with the embedding.
    """

    model_id: str
    feature_size: int
    embedding_size: int
    head: Head
    calibration: Calibration | None = None

    @abc.abstractmethod
    def features(self, images: Encoded) -> np.ndarray:
        """Features [n, F] of encoded images that are not `undecodable`."""

    @abc.abstractmethod
    def undecodable(self, images: Encoded) -> np.ndarray:
        """Which of the encoded images are broken."""

    def stream(self, pictures: Pictures) -> Iterator[np.ndarray]:
        """Their features, a chunk at a time. Broken pictures are all named before any is embedded."""
        return map(self.features, checked_chunks(pictures, self.undecodable))

    def embed(self, images: str | Path | Pictures) -> np.ndarray:
        """Unit vectors [n, embedding_size] of a file, a folder's sorted files, or a list of pictures.

        A picture is a path, a file's bytes, a Pillow image, or a uint8 RGB array [height, width, 3].
        """
        pictures = find_images(images) if isinstance(images, str | Path) else images
        chunks = [unit(self.head.embeddings(features)) for features in self.stream(pictures)]
        return np.concatenate([np.empty((0, self.embedding_size), np.float32), *chunks])

    def compare(self, first: Picture, second: Picture, false_match_rate: float = 0.01) -> Comparison:
        """`false_match_rate` is the share of pairs of different people that may be called a match."""
        if not 0 < false_match_rate <= 0.5:
            raise ReidError(f"false_match_rate={false_match_rate} is out of range. Give more than 0 and at most 0.5.")
        features = np.concatenate(list(self.stream([first, second])))
        similarity = float(np.dot(*unit(self.head.embeddings(features))))
        probability = float(expit(self.head.score(features[None, :1], features[None, 1:]).item()))
        match = similarity > self.calibration.threshold(false_match_rate, 1) if self.calibration else None
        return Comparison(similarity, probability, match)
