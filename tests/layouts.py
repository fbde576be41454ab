"""Generated people in each benchmark's real layout."""

import io
import itertools

import h5py
import keras
import numpy as np
import scipy.io
from PIL import Image

from reid_keras.backbones.tensor_files import named_weights
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian


def _save(path, person, camera, shot):
    path.parent.mkdir(parents=True, exist_ok=True)
    _picture(person, camera, shot).save(path)


def _picture(person, camera, shot):
    return Image.open(io.BytesIO(draw_pedestrian(person, camera, shot))).resize((24, 64))


def write_market(root, top="Market-1501-v15.09.15", name="{:04d}_c{}s1_{:06d}_00.jpg", junk=(-1,)):
    """With distractors, and the real copy's oddities."""
    root = root / top
    folders = {"bounding_box_train": [2, 7, 10], "query": [1, 3], "bounding_box_test": [*junk, 0, 1, 3]}
    for shot, (folder, people) in enumerate(folders.items()):
        (root / folder).mkdir(parents=True)
        (root / folder / "Thumbs.db").write_bytes(b"not an image")
        for person, camera in itertools.product(people, (1, 2)):
            file = name.format(person, camera, shot).replace("-001", "-1") + (".jpg" if person == 3 else "")
            (root / folder / file).write_bytes(draw_pedestrian(person + 1, camera, shot))
    return root


def write_duke(root):
    return write_market(root, "DukeMTMC-reID", "{:04d}_c{}_f{:07d}.jpg", junk=()).parent


def write_cuhk01(root):
    for person, shot in itertools.product(range(1, 21), range(1, 5)):
        _save(root / "campus" / f"{person:04d}{shot:03d}.png", person, shot > 2, shot)
    return root


def write_viper(root):
    for person, (camera, angle) in itertools.product(range(0, 30, 3), [("a", 45), ("b", 180)]):
        _save(root / "VIPeR" / f"cam_{camera}" / f"{person:03d}_{angle}.bmp", 100 + person, angle, 0)
    return root


def write_msmt17(root, folder="mask_{}_v2"):
    for shot, (listed, part) in enumerate(
        {"train": "train", "val": "train", "query": "test", "gallery": "test"}.items()
    ):
        lines = []
        for person in range(3):
            file = f"{person:04d}/{person:04d}_{shot:03d}_{12 + shot:02d}_0303morning_0006_2.jpg"
            _save(root / folder.format(part) / file, person + 10 * (part == "test"), shot, shot)
            lines.append(f"{file} {person}\r\n")
        (root / f"list_{listed}.txt").write_text("".join(lines))
    return root


def write_cuhk03(root):
    """Three people a camera pair, each with shots 1, 2 and 6. Split s tests person 1 + s % 3 of pairs 1 and 2."""
    (root / "cuhk03_release").mkdir(parents=True)
    names = []
    with h5py.File(root / "cuhk03_release" / "cuhk-03.mat", "w") as file:

        def reference(values):
            return file.create_dataset(f"#refs#/{len(file.get('#refs#', []))}", data=values).ref

        for boxes in ("labeled", "detected"):
            pairs = []
            for pair in range(1, 6):
                cells = np.full((10, 3), reference(np.zeros(2, np.uint64)), h5py.ref_dtype)
                for person, shot in itertools.product((1, 2, 3), (1, 2, 6)):
                    cells[shot - 1, person - 1] = reference(
                        np.asarray(_picture(10 * pair + person, len(boxes), shot)).T
                    )
                    names.append(f"{pair}_{person:03d}_{1 + shot // 6}_{shot:02d}.png")
                pairs.append(reference(cells))
            file[boxes] = np.array([pairs], h5py.ref_dtype)
        file["testsets"] = np.array([[reference([[1.0, 2.0], [1.0 + s % 3] * 2]) for s in range(20)]], h5py.ref_dtype)
    protocol = {"filelist": np.array(names[:45], object)[:, None], "train_idx": np.arange(1, 31)}
    protocol |= {"query_idx": [31, 34], "gallery_idx": [32, 33, 35, 36]}
    for boxes in ("labeled", "detected"):
        scipy.io.savemat(root / f"cuhk03_new_protocol_config_{boxes}.mat", protocol, oned_as="column")
    return root


def write_grid(root):
    """Eight people in both folders, and three nameless ones in the gallery."""
    for person, (folder, camera) in itertools.product(range(1, 9), [("probe", 1), ("gallery", 2)]):
        _save(root / "GRID" / folder / f"{person:04d}_{camera}_25004_107_32_106_221.jpeg", person, camera, 0)
    for frame in range(3):
        _save(root / "GRID" / "gallery" / f"0000_5_{frame}_107_32_106_221.jpeg", 50 + frame, 5, 0)
    return root


def write_prid(root):
    """Six people in both cameras. Numbers 201 and 202 are other people in each."""
    for number, camera in itertools.product([*range(1, 7), 201, 202], "ab"):
        person = number + 10 * (number > 200 and camera == "b")
        _save(root / "single_shot" / f"cam_{camera}" / f"person_{number:04d}.png", person, camera == "b", 0)
    return root


def write_ilids(root):
    for person, shot in [*itertools.product(range(1, 7), range(1, 4)), (120, 1)]:
        _save(root / "i-LIDS_Pedestrian" / "Persons" / f"{person:04d}{shot:03d}.jpg", person, shot, shot)
    return root


def write_site(folder, people=60, shots=2, cameras=("gate", "hall")):
    """Unnamed crops and their manifest, in which each shot is a track. Returns it, and each file's person."""
    folder.mkdir(parents=True, exist_ok=True)
    lines, truth = ["path,camera,track"], {}
    for person in range(people):
        for view, camera in enumerate(cameras):
            for shot in range(shots):
                name = f"crop{len(truth)}.jpg"
                (folder / name).write_bytes(draw_pedestrian(2000 + person, view, shot))
                lines.append(f"{name},{camera},{len(truth)}")
                truth[name] = person
    (folder / "crops.csv").write_text("\n".join(lines))
    return folder / "crops.csv", truth


def write_footage(folder, camera, tracks, frames=40, video=False):
    """Frames or a video, and its boxes. `tracks` maps each id to a person, a first and a last frame, and a place."""
    folder.mkdir(parents=True, exist_ok=True)
    pictures, lines = [], []
    for number in range(1, frames + 1):
        frame = Image.new("RGB", (320, 176), (120, 120, 120))
        for track, (person, first, last, place) in tracks.items():
            if first <= number <= last:
                frame.paste(Image.open(io.BytesIO(draw_pedestrian(person, 0, number))), (8 + 80 * place, 20))
                lines.append(f"{number},{track},{8 + 80 * place},20,64,128,0.9,-1,-1,-1\n")
        pictures.append(frame)
    (folder / f"{camera}.txt").write_text("".join(lines))
    if not video:
        (folder / camera).mkdir()
        for number, frame in enumerate(pictures, 1):
            frame.save(folder / camera / f"{number:06}.jpg", quality=95)
        return folder / camera
    import av

    with av.open(str(folder / f"{camera}.mkv"), "w") as container:
        stream = container.add_stream("mpeg4", 10, width=320, height=176, bit_rate=2_000_000)
        for frame in [*map(av.VideoFrame.from_image, pictures), None]:
            container.mux(stream.encode(frame))
    return folder / f"{camera}.mkv"


def torch_tensors(backbone, prefix=""):
    """A convolutional backbone's weights, as PyTorch lays them out."""
    tensors = {}
    for name, variable in named_weights(backbone).items():
        array = variable.numpy()
        if array.ndim == 4:
            is_depthwise = isinstance(backbone.get_layer(name.removesuffix(".weight")), keras.layers.DepthwiseConv2D)
            array = array.transpose((2, 3, 0, 1) if is_depthwise else (3, 2, 0, 1))
        tensors[prefix + name] = array
    return tensors
