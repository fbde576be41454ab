import re
from collections.abc import Iterator

from reid_keras.source import Source
from tfds_builders.base import BenchmarkBuilder, Record, parse_name
from tfds_builders.two_views import choose_test_people, single_shot_splits

_OFFICIAL_NAME = re.compile(r"person_(\d{4})\.png")
_FLAT_NAME = re.compile(r"(\d{4})_([ab])\.png")
# Higher numbers are different people in the two cameras.
_LAST_SHARED = 200


class Prid2011(BenchmarkBuilder):
    """PRID2011, single-shot (Hirzer et al., SCIA 2011): 200 people in two cameras, and 734 in one.

    For research only.
    """

    BUILDER_CONFIGS = single_shot_splits("test100", images=(200, 100, 649), people=(100, 100, 649))
    LAYOUT = "cam_a/person_0001.png and cam_b/person_0001.png, or one folder with names like 0001_a.png"

    @classmethod
    def locate(cls, source: Source) -> str | None:
        folder = source.locate_files(_OFFICIAL_NAME, within=("cam_a", "cam_b"))
        folder = source.locate_files(_FLAT_NAME) if folder is None else folder
        if folder is None:
            return None
        # No split uses the 185 people whom only camera A saw.
        names = [name for name, number, camera in _files(source, folder) if camera == "B" or number <= _LAST_SHARED]
        return folder if cls.is_meant(source, folder, "prid|single_shot", names) else None

    def records(self, source: Source, root: str) -> Iterator[tuple[str, Record]]:
        files = list(_files(source, root, strict=True))
        shared = {f"{number:04d}" for _, number, _ in files if number <= _LAST_SHARED}
        test = choose_test_people(shared, self.builder_config)
        for name, number, camera in files:
            person = f"{number:04d}"
            if person in shared and person not in test:
                split = "train"
            elif camera == "B":
                split = "gallery"
            elif person in test:
                split = "query"
            else:
                continue
            yield split, Record(source.read(name), name.removeprefix(root), person, camera)


def _files(source: Source, root: str, strict: bool = False) -> Iterator[tuple[str, int, str]]:
    """Each file with its number and camera. With `strict`, a file of another name is an error."""
    folders = {camera: source.images(f"{root}cam_{camera.lower()}") for camera in "AB"}
    pattern = _OFFICIAL_NAME
    example = "person_0001.png"
    if not any(folders.values()):
        folders = {"": source.images(root)}
        pattern = _FLAT_NAME
        example = "0001_a.png"
    for camera, names in folders.items():
        for name in names:
            if strict or pattern.match(name.rpartition("/")[2]):
                match = parse_name(pattern, name, example)
                yield name, int(match[1]), camera or match[2].upper()
