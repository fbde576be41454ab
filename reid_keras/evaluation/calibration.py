"""The cosine above which a search reports a match, for a chosen false-match rate and gallery size."""

import dataclasses
import json
from pathlib import Path
from typing import Self

import numpy as np
from scipy.special import ndtri

from reid_keras.errors import ReidError
from reid_keras.files import check_version, write_json
from reid_keras.ranking.similarity import row_blocks, unit
from reid_keras.settings.search import LEAST_CALIBRATION_PEOPLE

FORMAT_VERSION = 1

# Rates at which thresholds are measured. Rarer ones hang on a few look-alikes, so they are extrapolated.
_RATES = (0.5, 0.35, 0.2, 0.1, 0.05)
_MOST_QUERIES, _MOST_IMAGES, _GALLERIES_PER_SIZE = 4096, 2**16, 32


@dataclasses.dataclass(frozen=True)
class Calibration:
    """How alike the nearest stranger looks, in galleries of several sizes.

    Attributes:
        model_id: the model's fingerprint.
        people: how many people it was measured on.
        sizes: ascending gallery sizes, in pictures.
        rates: descending shares of searches.
        cosines: [sizes, rates]; that share of searches met a stranger above this cosine.
    """

    model_id: str
    people: int
    sizes: list[float]
    rates: list[float]
    cosines: list[list[float]]

    @classmethod
    def fit(cls, embeddings: np.ndarray, identities: np.ndarray, model_id: str = "") -> Self:
        """Searches for each picture among random sets of the other people's. The model must not know these people."""
        rows = np.random.default_rng(0).permutation(len(embeddings))[:_MOST_IMAGES]
        _, person, counts = np.unique(identities[rows], return_inverse=True, return_counts=True)
        if len(counts) < LEAST_CALIBRATION_PEOPLE:
            raise ReidError(
                f"Calibration needs at least {LEAST_CALIBRATION_PEOPLE} people, not {len(counts)}. Add more."
            )
        embeddings = unit(embeddings[rows])
        strangers = 1 - np.mean(counts[person]) / len(rows)
        sizes = [2**power for power in range(len(rows).bit_length() - 1)] + [len(rows)]
        nearest: dict[int, list[np.ndarray]] = {size: [] for size in sizes}
        for block in row_blocks(min(len(rows), _MOST_QUERIES), len(rows)):
            cosines = np.where(person[block, None] == person, -1, embeddings[block] @ embeddings.T)
            for size in sizes:
                galleries = min(len(rows) // size, _GALLERIES_PER_SIZE)
                nearest[size].append(cosines[:, : galleries * size].reshape(-1, galleries, size).max(axis=2))
        table = [np.quantile(np.concatenate(nearest[size]), 1 - np.array(_RATES)).tolist() for size in sizes]
        return cls(model_id, len(counts), [size * float(strangers) for size in sizes], list(_RATES), table)

    def threshold(self, rate: float, gallery_size: int) -> float:
        """The cosine that a stranger passes in the share `rate` of searches of `gallery_size` pictures."""
        row = max(0, int(np.searchsorted(self.sizes, gallery_size, "right")) - 1)
        # Fisher's z of strangers' cosines is close to normal, so it is fitted as a line over normal quantiles.
        z = np.arctanh(np.clip(self.cosines[row], -0.999999, 0.999999))
        line = np.polyfit(_pair_quantile(np.array(self.rates), self.sizes[row]), z, 1)
        return float(np.tanh(np.polyval(line, _pair_quantile(np.array(rate), gallery_size))))

    def write(self, path: Path) -> None:
        write_json(path, {"format_version": FORMAT_VERSION, **dataclasses.asdict(self)})

    @classmethod
    def read(cls, path: Path, model_id: str) -> Self | None:
        """None if there is no such file."""
        if not path.exists():
            return None
        try:
            fields = json.loads(path.read_bytes())
            check_version(fields.pop("format_version"), FORMAT_VERSION, path)
            calibration = cls(**fields)
        except (ValueError, KeyError, TypeError) as error:
            raise ReidError(f"{path} is damaged. Delete it, or run the calibrate command again.") from error
        if calibration.model_id != model_id:
            raise ReidError(f"{path} belongs to another model. Delete it, or run the calibrate command again.")
        return calibration


def _pair_quantile(rate: np.ndarray, gallery_size: float) -> np.ndarray:
    """The normal quantile of the rate a pair that, over a gallery's independent pairs, makes `rate` a search."""
    return -ndtri(-np.expm1(np.log1p(-rate) / gallery_size))
