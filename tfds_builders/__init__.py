"""TFDS builders for person re-identification. Importing this package registers them with `tfds.load`."""

from tfds_builders.market1501.builder import Market1501
from tfds_builders.synthetic_pedestrians.builder import SyntheticPedestrians

BENCHMARKS = {builder.name: builder for builder in [Market1501]}

__all__ = ["BENCHMARKS", "SyntheticPedestrians"]
