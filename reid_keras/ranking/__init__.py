"""Features to scores, in NumPy and SciPy.

A ranker yields the queries x gallery score matrix a block of rows at a time, so that memory stays bounded.
A higher score is a better match.
"""

from reid_keras.ranking.graph_walk import graph_walk
from reid_keras.ranking.k_reciprocal import k_reciprocal

__all__ = ["graph_walk", "k_reciprocal"]
