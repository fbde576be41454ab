"""TFDS builders for person re-identification. Importing this package registers them with `tfds.load`."""

from tfds_builders.cuhk01.builder import Cuhk01
from tfds_builders.cuhk03.builder import Cuhk03
from tfds_builders.dukemtmc_reid.builder import DukemtmcReid
from tfds_builders.grid.builder import Grid
from tfds_builders.ilids.builder import Ilids
from tfds_builders.market1501.builder import Market1501
from tfds_builders.msmt17.builder import Msmt17
from tfds_builders.prid2011.builder import Prid2011
from tfds_builders.synthetic_pedestrians.builder import SyntheticPedestrians
from tfds_builders.viper.builder import Viper

BENCHMARKS = {
    builder.name: builder
    for builder in (Market1501, DukemtmcReid, Msmt17, Cuhk03, Cuhk01, Viper, Grid, Prid2011, Ilids)
}

__all__ = ["BENCHMARKS", "SyntheticPedestrians"]
