"""Thresholds from crops of a site, for where no gallery can supply its own: pairs, and small or unnamed galleries."""

import dataclasses
import functools
import json
from collections.abc import Collection
from pathlib import Path
from typing import Any, Self

import numpy as np

from reid_keras.errors import ReidError
from reid_keras.files import check_version, write_json
from reid_keras.settings.search import MIN_CALIBRATION_PEOPLE
from reid_keras.site.camera_means import CameraMeans
from reid_keras.site.impostors import Impostors
from reid_keras.vectors import unit

FORMAT_VERSION = 2
MAX_PICTURES = 4096
MIN_UNNAMED_PICTURES = 50

_MAX_CAMERA_AXES = 32
# Unnamed pictures that are this many deviations more alike than the usual pair are taken for one person's.
_SAME_PERSON_DEVIATIONS = 6


@dataclasses.dataclass(frozen=True)
class Calibration:
    """Scores are cosines, without the site's mean and without the directions in which its cameras differ.

    They so need no camera's name.

    Attributes:
        model_id: the model's fingerprint.
        people: how many named people it was measured on, or 0 if none were named.
        impostors: in Fisher's z of the scores, which is close to normal.
        means: those of the site. Version 1 has none, and scores plain cosines.
        is_of_benchmark: whether it is of people held out of a benchmark, whose cameras are not the user's.
            Version 1 does not say.
    """

    model_id: str
    people: int
    impostors: Impostors
    means: CameraMeans | None = None
    is_of_benchmark: bool | None = None

    @classmethod
    def fit(
        cls,
        embeddings: np.ndarray,
        cameras: np.ndarray,
        people: np.ndarray,
        model_id: str = "",
        tracks: np.ndarray | None = None,
        clusters: np.ndarray | None = None,
    ) -> Self:
        """The model must not know these people.

        If any picture is unnamed, then the names, the `tracks` and the names of any `clusters` only join pictures.
        """
        rows = np.random.default_rng(0).permutation(len(embeddings))[:MAX_PICTURES]
        embeddings = unit(embeddings[rows])
        cameras = cameras[rows]
        people = people[rows].astype(str)
        is_named = bool((people != "").all())
        check_enough(len(set(people)) if is_named else 0, len(rows))
        means = CameraMeans.fit(embeddings, cameras)
        groups = people
        if not is_named:
            known = [people] if tracks is None else [people, _track_names(cameras, tracks[rows])]
            known += [] if clusters is None else [clusters[rows]]
            groups = _likely_people(_without_cameras(embeddings, means), known)
        if len(set(groups)) < MIN_CALIBRATION_PEOPLE:
            raise ReidError("These crops seem to show very few people. Calibrate on crops of more.")
        impostors = Impostors.fit(_held_out_scores(embeddings, cameras, np.unique(groups, return_inverse=True)[1]))
        return cls(model_id, len(set(people)) if is_named else 0, impostors, means, False)

    def scores(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """[n, m], of unit embeddings [n, D] and [m, D]."""
        if self.means is None:
            return left @ right.T
        return _without_cameras(left, self.means) @ _without_cameras(right, self.means).T

    def threshold(self, rate: float, gallery_size: int) -> float:
        """The score that an impostor passes in the share `rate` of searches among `gallery_size` pictures."""
        return float(np.tanh(self.impostors.threshold(rate, gallery_size)))

    def pair_rate(self, score: float, near: float) -> float:
        """The share of pairs of different people that pass `score`. It is most exact for rates `near` that one."""
        return self.impostors.pair_rate(float(_fisher_z(np.array(score))), near)

    def is_of_own_site(self, held_out: Collection[int] | None) -> bool:
        """`held_out` has the number of people held out of each benchmark that the model trained on, if it is known."""
        if self.is_of_benchmark is None:
            return held_out is not None and self.people not in held_out
        return not self.is_of_benchmark

    def get_config(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "model_id": self.model_id,
            "people": self.people,
            "is_of_benchmark": self.is_of_benchmark,
            "impostors": dataclasses.asdict(self.impostors),
            "means": self.means and self.means.get_config(),
        }

    @classmethod
    def from_config(cls, config: dict[str, Any], where: object) -> Self:
        version = config.get("format_version", 1)
        check_version(version, FORMAT_VERSION, where)
        if version == 1:
            scores = _fisher_z(np.array(config["cosines"])).tolist()
            return cls(config["model_id"], config["people"], Impostors(config["sizes"], config["rates"], scores))
        means = config["means"] and CameraMeans.from_config(config["means"])
        impostors = Impostors(**config["impostors"])
        return cls(config["model_id"], config["people"], impostors, means, config["is_of_benchmark"])

    def write(self, path: Path) -> None:
        write_json(path, self.get_config())

    @classmethod
    def read(cls, path: Path, model_id: str) -> "Calibration | None":
        """None if there is no such file. It is cheap to repeat while the file stays the same."""
        try:
            stat = path.stat()
        except FileNotFoundError:
            return None
        calibration = _read(path, (stat.st_ino, stat.st_ctime_ns, stat.st_size))
        if calibration.model_id != model_id:
            raise ReidError(f"{path} belongs to another model. Delete it, or run the calibrate command again.")
        return calibration


def check_enough(people: int, pictures: int) -> None:
    """`people` is 0 if the pictures are not all named."""
    if 0 < people < MIN_CALIBRATION_PEOPLE:
        raise ReidError(f"Calibration needs at least {MIN_CALIBRATION_PEOPLE} people, not {people}. Add more.")
    if not people and pictures < MIN_UNNAMED_PICTURES:
        raise ReidError(f"Calibration without names needs {MIN_UNNAMED_PICTURES} crops, not {pictures}. Add more.")


@functools.lru_cache(8)
def _read(path: Path, state: object) -> Calibration:
    try:
        return Calibration.from_config(json.loads(path.read_bytes()), path)
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise ReidError(f"{path} is damaged. Delete it, or run the calibrate command again.") from error


def _without_cameras(embeddings: np.ndarray, means: CameraMeans) -> np.ndarray:
    axes = means.axes[:_MAX_CAMERA_AXES]
    centred = embeddings - means.centre
    return unit(centred - centred @ axes.T @ axes)


def _fisher_z(cosines: np.ndarray) -> np.ndarray:
    return np.arctanh(np.clip(cosines, -0.999999, 0.999999))


def _held_out_scores(embeddings: np.ndarray, cameras: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Impostors' scores within each half of the people, under the means of the other half, as new people would get."""
    is_first = np.random.default_rng(0).permutation(labels.max() + 1)[labels] % 2 == 0
    blocks = []
    for half in (is_first, ~is_first):
        corrected = _without_cameras(embeddings[half], CameraMeans.fit(embeddings[~half], cameras[~half]))
        scores = _fisher_z(corrected @ corrected.T)
        scores[labels[half, None] == labels[half]] = -np.inf
        blocks.append(scores)
    return np.concatenate([block[:, : min(map(len, blocks))] for block in blocks])


def _track_names(cameras: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    return np.array([track and f"{camera}/{track}" for camera, track in zip(cameras, tracks, strict=True)])


def _likely_people(embeddings: np.ndarray, known: list[np.ndarray]) -> np.ndarray:
    """Clusters by average linkage. Pictures that share a name in one of `known` start out together."""
    from scipy.cluster import hierarchy
    from scipy.spatial.distance import squareform

    scores = _fisher_z(embeddings @ embeddings.T)
    # Most pairs are of different people. These two are one deviation apart, on the side that has no true pairs.
    low, median = np.quantile(squareform(scores, checks=False), [0.1587, 0.5])
    highest = scores.max()
    for names in known:
        labels = np.unique(names, return_inverse=True)[1]
        scores[(labels[:, None] == labels) & (names != "")] = highest
    tree = hierarchy.linkage(highest - squareform(scores, checks=False), "average")
    return hierarchy.fcluster(tree, highest - median - _SAME_PERSON_DEVIATIONS * (median - low), "distance")
