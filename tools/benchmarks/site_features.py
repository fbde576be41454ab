"""What tools/benchmark.py times of the work at a new site: adapting, linking, and a model's ONNX export."""

import functools
from collections.abc import Iterator

import tensorflow as tf

import reid_keras
from reid_keras.gallery import Gallery
from tools.benchmarks.features import CLI, LOAD_AND_EMBED, PYTHON, SAVED_MODEL, once, peer_embeds, serve_folder
from tools.benchmarks.table import Row
from tools.benchmarks.workbench import Workbench


def adapt(bench: Workbench) -> Iterator[Row]:
    """Without training, whose steps have rows of their own. The peer stops at the clusters, and writes no model."""
    peer = functools.cache(lambda size: _peer_labels(bench, size, "jaccard"))
    name = "torchreid, fast-reid's clustering"

    def in_python(size: int) -> float:
        tracks = bench.tracks(size)
        return once(lambda: reid_keras.adapt(tracks, bench.scratch / f"site_{size}", model=str(bench.model), epochs=0))

    def command(size: int) -> float:
        flags = [f"--model={bench.model}", f"--images={bench.tracks(size)}", f"--output_dir={bench.new()}"]
        return bench.command("adapt", *flags, "--epochs=0")

    def served(size: int) -> float:
        model = tf.saved_model.load(str(bench.scratch / "site_1000" / "saved_model" / "1"))
        signature = model.signatures["embed_at_camera"]
        return serve_folder(lambda images: signature(images=images, camera=tf.fill([len(images)], "0")), bench, size)

    yield Row("adapt: `--epochs=0`", PYTHON, in_python, 100, "images", lambda size: peer(size)[0], name)
    yield Row("adapt: `--epochs=0`", CLI, command, 100, "images", lambda size: peer(size)[1], name)
    yield Row("adapted: `embed_at_camera`", SAVED_MODEL, served, 100, "images", bench.peer_embeds_alone)


def link(bench: Workbench) -> Iterator[Row]:
    peer = functools.cache(lambda size: _peer_labels(bench, size, "average"))
    name = "torchreid, SciPy's linkage"

    def in_python(size: int) -> float:
        tracks = bench.tracks(size)
        bench.engine.embed(bench.folder(100))
        return once(lambda: reid_keras.link(tracks, bench.engine))

    def command(size: int) -> float:
        flags = [f"--model={bench.model}", f"--tracks={bench.tracks(size)}", f"--output={bench.new('.csv')}"]
        return bench.command("link", *flags)

    yield Row("link", PYTHON, in_python, 100, "images", lambda size: peer(size)[0], name)
    yield Row("link", CLI, command, 100, "images", lambda size: peer(size)[1], name)


def onnx(bench: Workbench) -> Iterator[Row]:
    """The same network as in every other row, as an ONNX export."""
    export = bench.new(".onnx")
    bench.command("export", f"--model={bench.model}", "--format=onnx", f"--output={export}")
    model = reid_keras.load(export)
    model.embed(bench.folder(100))
    with Gallery.create(bench.new(), export) as gallery:
        gallery.add(bench.folder(1000))

    def load(_: int) -> float:
        return bench.program(LOAD_AND_EMBED, export, bench.folder(1))

    def in_python(size: int) -> float:
        return once(lambda: model.embed(bench.folder(size)))

    def command(size: int) -> float:
        flags = [f"--model={export}", f"--images={bench.folder(size)}", f"--output={bench.new('.npz')}"]
        return bench.command("embed", *flags)

    def search(_: int) -> float:
        return bench.command("search", f"--gallery={gallery.folder}", f"--query={bench.folder(1)}")

    def peer_searches(_: int) -> float | None:
        stored = bench.stored(1000).with_suffix(".npy")
        return bench.peer_program("inference.search_once", bench.folder(1), stored, *bench.network)

    yield Row("load, in ONNX", PYTHON, load, other=peer_embeds(bench))
    yield Row("embed, in ONNX", PYTHON, in_python, 100, "images", bench.peer_embeds_alone)
    yield Row("embed, in ONNX", CLI, command, 100, "images", peer_embeds(bench))
    yield Row("search, one image among 1,000, in ONNX", CLI, search, other=peer_searches)


def _peer_labels(bench: Workbench, size: int, method: str) -> tuple[float | None, float | None]:
    return bench.peer_both("ranking.label", bench.tracks(size).parent, method, *bench.network)


SITE_FEATURES = {feature.__name__: feature for feature in (adapt, link, onnx)}
