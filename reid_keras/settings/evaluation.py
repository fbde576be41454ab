import dataclasses

from reid_keras.settings.options import Settings, option


@dataclasses.dataclass(frozen=True)
class EvaluationSettings(Settings):
    rerank: str = option("none", "How the first ranking is refined.", ("none", "gsrw"))
    score: str = option(
        "head",
        "What compares two images. Features without a model have no head, and take the cosine.",
        ("head", "cosine", "euclidean"),
    )
    shortlist: int = option(75, "Best candidates a query that the walk re-scores.", low=1, high=2000)
    ap: str = option(
        "mean", "Average precision: as torchreid (mean), or as Market's own code (trapezoid).", ("mean", "trapezoid")
    )
