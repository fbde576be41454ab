"""A threshold from a few tracks' own cosines, for where they are too few to show their people by their margins."""

import numpy as np
from scipy.special import ndtri

# Until a site has shown its own impostors, theirs are taken to be these cosines. They were chosen with the default
# preset, on PETS09-S2L1 and the two TUD sequences.
_USUAL_MEDIAN = 0.27
_USUAL_DEVIATION = 0.15
_PRIOR_SCORES = 20
_FALSE_JOIN_RATE = 0.1


def impostor_threshold(scores: np.ndarray, candidates: int) -> float:
    """The cosine that few tracks pass by chance with any of that many `candidates`.

    `scores` are of pairs that mostly show two people. Only their lower half is used, which has no true pairs.
    """
    low, median = np.quantile(scores, [0.1587, 0.5]) if len(scores) else (0, 0)
    trust = len(scores) / (len(scores) + _PRIOR_SCORES)
    centre = trust * median + (1 - trust) * _USUAL_MEDIAN
    deviation = trust * (median - low) + (1 - trust) * _USUAL_DEVIATION
    return float(centre - deviation * ndtri(_FALSE_JOIN_RATE / max(candidates, 20)))
