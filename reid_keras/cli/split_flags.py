import dataclasses

from reid_keras.errors import ReidError
from reid_keras.settings import DataSettings
from reid_keras.settings.options import Settings, option


@dataclasses.dataclass(frozen=True)
class SplitFlags(Settings):
    splits: int = option(1, "Run the protocol's first N random splits, and report their mean and deviation.", low=1)

    def each(self, data: DataSettings) -> list[DataSettings]:
        if self.splits > 1 and data.split is not None:
            raise ReidError("--split chooses one split and --splits several. Give only one of them.")
        return [data.replace(split=split) for split in range(self.splits)] if self.splits > 1 else [data]
