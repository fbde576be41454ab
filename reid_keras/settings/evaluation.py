import dataclasses

from reid_keras.settings.options import Settings, option

ANCHOR_HELP = "Keep the walk from washing out people with few pictures. The paper's walk has no anchor."


@dataclasses.dataclass(frozen=True)
class EvaluationSettings(Settings):
    rerank: str = option("none", "How the first ranking is refined.", ("none", "gsrw", "k_reciprocal", "graph_walk"))
    score: str = option(
        "head",
        "What compares two images. Features without a model have no head, and take the cosine.",
        ("head", "cosine", "euclidean"),
    )
    shortlist: int = option(75, "Best candidates a query that the walk re-scores.", low=1, high=2000)
    anchor_walk: bool = option(False, ANCHOR_HELP)
    use_cameras: bool = option(True, "Let graph_walk use the cameras.")
    ap: str = option(
        "mean", "Average precision: as torchreid (mean), or as Market's own code (trapezoid).", ("mean", "trapezoid")
    )
