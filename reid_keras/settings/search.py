import dataclasses

from reid_keras.settings.evaluation import ANCHOR_HELP
from reid_keras.settings.options import Settings, option

MIN_CALIBRATION_PEOPLE = 8


@dataclasses.dataclass(frozen=True)
class SearchSettings(Settings):
    """How a gallery is searched. Each field is a flag of the search command.

    Example:
        settings = SearchSettings(top=5, false_match_rate=0.01)
    """

    top: int = option(10, "Pictures returned a query.", low=1, high=2000)
    shortlist: int = option(75, "Nearest pictures that the model's head re-scores.", low=1, high=2000)
    rerank: str = option("gsrw", "Whether the walk refines the head's scores.", ("none", "gsrw"))
    anchor_walk: bool = option(True, ANCHOR_HELP)
    false_match_rate: float = option(
        0.05, "Share of searches for an absent person that may report a match.", low=1e-6, high=0.5
    )
