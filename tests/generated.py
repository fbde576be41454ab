"""Generated inputs."""

import numpy as np

from reid_keras.evaluation import LabelledFeatures
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian


def clustered(rng, people=30, shots=(2, 9), size=16, noise=0.8, cameras=3):
    """A query set and a gallery: noisy copies of one centre a person."""
    identities = np.repeat(np.arange(people), rng.integers(*shots, people))
    centres = rng.normal(size=(people, size))

    def shots_of(ids):
        features = centres[ids] + noise * rng.normal(size=(len(ids), size))
        return LabelledFeatures(features.astype(np.float32), ids, rng.integers(cameras, size=len(ids)))

    return shots_of(np.arange(people)), shots_of(rng.permutation(identities))


def write_market(root, name="{:04d}_c{}s1_{:06d}_00.jpg"):
    """Market-1501's layout, with junk, distractors and the real copy's oddities."""
    folders = {"bounding_box_train": [2, 7, 10], "query": [1, 3], "bounding_box_test": [-1, 0, 1, 3]}
    for shot, (folder, people) in enumerate(folders.items()):
        (root / folder).mkdir(parents=True)
        (root / folder / "Thumbs.db").write_bytes(b"not an image")
        for person in people:
            for camera in (1, 2):
                file = name.format(person, camera, shot).replace("-001", "-1") + (".jpg" if person == 3 else "")
                (root / folder / file).write_bytes(draw_pedestrian(person + 1, camera, shot))
    return root
