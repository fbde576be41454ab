import dataclasses

from reid_keras.settings.options import Settings, option

ANCHOR_HELP = "Keep the walk from washing out people with few pictures. The paper's walk has no anchor."


@dataclasses.dataclass(frozen=True)
class EvaluationSettings(Settings):
    """How a test set is ranked and scored. Each field is a flag of the evaluate command.

    Example:
        settings = EvaluationSettings(rerank="graph_walk", score="cosine")
    """

    rerank: str = option("none", "How the first ranking is refined.", ("none", "gsrw", "k_reciprocal", "graph_walk"))
    score: str = option(
        "head",
        "What compares two images: the head on all pairs, the head on the cosine's shortlist, or the embeddings.",
        ("head", "shortlist", "cosine", "euclidean"),
    )
    shortlist: int = option(75, "Best candidates a query that the head or the walk re-scores.", low=1, high=2000)
    anchor_walk: bool = option(True, ANCHOR_HELP)
    use_cameras: bool = option(True, "Let graph_walk use the cameras.")
    ap: str = option(
        "mean", "Average precision: as torchreid (mean), or as Market's own code (trapezoid).", ("mean", "trapezoid")
    )

    @property
    def uses_head(self) -> bool:
        return self.score in ("head", "shortlist")
