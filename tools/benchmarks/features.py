"""What tools/benchmark.py times, feature by feature."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import tensorflow as tf
from PIL import Image

from reid_keras.acceleration.fused_adamw import FusedAdamW
from reid_keras.acceleration.hardware import choose_precision
from reid_keras.data.sampler import IdentitySampler
from reid_keras.data.sources import load_dataset
from reid_keras.evaluation import evaluate, read_features
from reid_keras.export.saved_model import write_saved_model
from reid_keras.gallery import Gallery
from reid_keras.models import build_model, load_model
from reid_keras.ranking.similarity import top_k
from reid_keras.settings import DataSettings, EvaluationSettings, ModelSettings, ObjectiveSettings, Recipe
from reid_keras.training import mining
from reid_keras.training.batches import IdentityBatches
from reid_keras.training.cluster import Cluster
from reid_keras.training.learner import Learner
from reid_keras.training.step import compile_step
from tools.benchmarks import clusters
from tools.benchmarks.table import Row
from tools.benchmarks.timing import find_images, median_seconds, process_seconds
from tools.benchmarks.workbench import Workbench, multiply_adds

CLI = "command"
PYTHON = "Python"
SAVED_MODEL = "SavedModel"
LOAD_AND_EMBED = "import sys, reid_keras; reid_keras.load(sys.argv[1]).embed(sys.argv[2])"

_QUERIES = 100
_PILLOW = "import sys, pathlib, PIL.Image as I; [I.open(p).load() for p in pathlib.Path(sys.argv[1]).rglob('*.jpg')]"


def once(work: Callable[[], object]) -> float:
    return median_seconds(work, 1, 0)


def serve_folder(signature: Callable[[tf.Tensor], object], bench: Workbench, size: int) -> float:
    """The seconds that a loaded SavedModel takes for that many files, in requests of 20."""
    files = find_images(bench.folder(size))

    def run(files: list[str]) -> None:
        for start in range(0, len(files), 20):
            signature(tf.stack([tf.io.read_file(file) for file in files[start : start + 20]]))

    run(files[:20])
    return once(lambda: run(files))


def start_up(bench: Workbench) -> Iterator[Row]:
    def peer(_: int) -> float | None:
        return bench.peer_program("inference.start")

    bench.command("train", "--help"), peer(0)  # Both fill their bytecode caches.
    yield Row("start-up: `--help`", CLI, lambda _: bench.command("train", "--help"), other=peer)
    yield Row("start-up: `import`", PYTHON, lambda _: bench.program("import reid_keras"), other=peer)


def load(bench: Workbench) -> Iterator[Row]:
    """From a cold process to the first embedding."""
    folder = bench.folder(1)
    model = f"--model={bench.model}"
    served = (
        "import sys, tensorflow as tf; model = tf.saved_model.load(sys.argv[1]); "
        "model.signatures['serving_default'](images=tf.io.read_file(sys.argv[2])[None])"
    )
    ways: dict[str, Callable[[int], float]] = {
        CLI: lambda _: bench.command("embed", model, f"--images={folder}", f"--output={bench.new('.npz')}"),
        PYTHON: lambda _: bench.program(LOAD_AND_EMBED, bench.model, folder),
        SAVED_MODEL: lambda _: bench.program(served, bench.saved_model, *find_images(folder)),
    }
    ways[CLI](0)
    for interface, ours in ways.items():
        yield Row("load", interface, ours, other=peer_embeds(bench))


def prepare(bench: Workbench) -> Iterator[Row]:
    def in_python(size: int) -> float:
        data = DataSettings(str(bench.folder(size)))
        return once(lambda: load_dataset(data, bench.scratch))

    def pillow(size: int) -> float:
        return once(lambda: [Image.open(path).load() for path in find_images(bench.folder(size))])

    def command(size: int) -> float:
        return bench.command("prepare_data", f"--data={bench.folder(size)}")

    def pillow_program(size: int) -> float:
        return process_seconds(sys.executable, "-c", _PILLOW, bench.folder(size))

    yield Row("prepare", PYTHON, in_python, 3000, "images", pillow, "Pillow loop")
    yield Row("prepare", CLI, command, 3000, "images", pillow_program, "Pillow loop")


def train_step(bench: Workbench) -> Iterator[Row]:
    """ResNet-18 at 128 x 64. The peer has none of these heads, and steps its backbone alone."""
    sampled = ObjectiveSettings(walk_weight=0, negatives_per_positive=4)
    dcsl = ModelSettings(architecture="dcsl")
    recipes = {
        "GSRW": (ModelSettings(), ObjectiveSettings()),
        "DCSL slim": (dcsl, sampled),
        "DCSL pyramid": (dcsl.replace(head="pyramid"), sampled),
        "DCSL concatenation, 64 wide": (dcsl.replace(head="concatenation", head_channels=64), sampled),
        "mixture of two": (ModelSettings(architecture="mixture"), sampled.replace(identity_weight=0, triplet_weight=0)),
    }
    crops = np.random.default_rng(0).integers(256, size=(400, 128, 64, 3), dtype=np.uint8)
    peer = {size: bench.peer("training.step", size) for size in (16, 160)}
    work = 3 * multiply_adds(build_model(ModelSettings()).backbone)  # Forward, and twice that backward.

    def seconds(name: str, size: int, fit: bool) -> float:
        settings, objective = recipes[name]
        strategy = Cluster().strategy
        precision = choose_precision()
        batches = IdentityBatches(crops, IdentitySampler(np.arange(400) // 4, None, size // 4, 4))
        with strategy.scope() if not fit else tf.distribute.get_strategy().scope():
            members = [build_model(each, precision) for each in (ModelSettings(), dcsl) if name.startswith("mix")]
            model = build_model(settings, precision, members)
            learner = Learner(model, Recipe(objective=objective), batches, {} if fit else {"adamw": FusedAdamW})
        step: Any = (lambda batch: learner.train_on_batch(*batch)) if fit else compile_step(learner, strategy)
        return median_seconds(lambda: step(batches[0]), 3, 2)

    for name, fit in [*((name, False) for name in recipes), ("GSRW", True)]:
        yield Row(
            f"train step: {name}",
            "`model.fit`" if fit else "`train`'s loop",
            lambda size, name=name, fit=fit: seconds(name, size, fit),  # type: ignore[misc]
            16,
            "images",
            peer.get,
            limit=(lambda size: bench.least_seconds(size * work)) if name == "GSRW" else lambda size: None,
        )


def mine(bench: Workbench) -> Iterator[Row]:
    rng = np.random.default_rng(0)
    head = bench.engine.head
    features = clusters.pictures(rng, clusters.centres(rng, 10_000))

    def ours(size: int) -> float:
        return once(lambda: mining.mine_negatives(head, features[:size], np.arange(size) // 4))

    def image_by_image(size: int) -> float:
        def hardest(row: int) -> np.ndarray:
            candidates = features[rng.choice(size, mining.SCANNED, replace=False)]
            return top_k(head.score(features[None, row : row + 1], candidates[None]), mining.HARDEST)

        return once(lambda: list(map(hardest, range(size))))

    yield Row("mining", PYTHON, ours, 1000, "images", image_by_image, "Image by image")


def embed(bench: Workbench) -> Iterator[Row]:
    work = multiply_adds(bench.engine.model.backbone)

    def in_python(size: int) -> float:
        bench.engine.embed(bench.folder(100))
        return once(lambda: bench.engine.embed(bench.folder(size)))

    def served(size: int) -> float:
        return serve_folder(lambda images: bench.served.signatures["serving_default"](images=images), bench, size)

    def command(size: int) -> float:
        flags = [f"--model={bench.model}", f"--images={bench.folder(size)}", f"--output={bench.new('.npz')}"]
        return bench.command("embed", *flags)

    def limit(precision: str) -> Callable[[int], float]:
        return lambda size: bench.least_seconds(size * work, precision)

    yield Row("embed", PYTHON, in_python, 100, "images", bench.peer_embeds_alone, limit=limit("auto"))
    yield Row(
        "embed", f"{SAVED_MODEL}, float32", served, 100, "images", bench.peer_embeds_alone, limit=limit("float32")
    )
    yield Row("embed", CLI, command, 100, "images", peer_embeds(bench), limit=limit("auto"))


def score(bench: Workbench) -> Iterator[Row]:
    """Ten times the images are a hundred times the pairs. The peer's only re-ranker is k-reciprocal."""
    sizes = (1200, 12_000)
    peers = {
        (rerank, size): bench.peer_both("ranking.score", bench.features_file(size), rerank)
        for rerank in ("none", "k_reciprocal")
        for size in sizes
    }

    def rows(rerank: str) -> Iterator[Row]:
        name, theirs = ("score", "none") if rerank == "none" else (f"re-rank: `{rerank}`", "k_reciprocal")

        def in_python(size: int) -> float:
            sets = read_features(bench.features_file(size))
            return median_seconds(lambda: evaluate(*sets, EvaluationSettings(rerank)), 3, 0)

        def command(size: int) -> float:
            return bench.command("evaluate", f"--features={bench.features_file(size)}", f"--rerank={rerank}")

        def limit(size: int) -> float:
            pairs = size**2 * (5 / 36 if rerank in ("none", "gsrw") else 1)
            return bench.least_seconds(pairs * clusters.SIZE, "float32")

        yield Row(name, PYTHON, in_python, sizes[0], "images", lambda size: peers[theirs, size][0], limit=limit)
        yield Row(name, CLI, command, sizes[0], "images", lambda size: peers[theirs, size][1])

    for rerank in ("none", "gsrw", "k_reciprocal", "graph_walk"):
        yield from rows(rerank)


def index(bench: Workbench) -> Iterator[Row]:
    """The peer has no gallery, and saves an array."""

    def in_python(size: int) -> float:
        with Gallery.create(bench.new(), bench.model) as gallery:
            gallery.engine.embed(bench.folder(100))
            return once(lambda: gallery.add(bench.folder(size)))

    def command(size: int) -> float:
        flags = [f"--model={bench.model}", f"--images={bench.folder(size)}", f"--gallery={bench.new()}"]
        return bench.command("index", *flags)

    yield Row("index", PYTHON, in_python, 100, "images", bench.peer_embeds_alone)
    yield Row("index", CLI, command, 100, "images", peer_embeds(bench))


def search(bench: Workbench) -> Iterator[Row]:
    """Ours includes the head and the walk. The peer takes the ten nearest of an array."""

    def in_python(size: int) -> float:
        queries = np.load(bench.stored(size).with_suffix(".npy"), "r")[:_QUERIES]
        with Gallery(bench.stored(size)) as gallery:
            gallery.search_features(queries[:1])
            return once(lambda: [gallery.search_features([query]) for query in queries])

    def command(size: int) -> float:
        return bench.command("search", f"--gallery={bench.stored(size)}", f"--query={bench.folder(1)}")

    def peer(size: int) -> float | None:
        return bench.peer("inference.search", bench.stored(size).with_suffix(".npy"), _QUERIES)

    def peer_program(size: int) -> float | None:
        return bench.peer_program(
            "inference.search_once", bench.folder(1), bench.stored(size).with_suffix(".npy"), *bench.network
        )

    rng = np.random.default_rng(0)
    sets = clusters.pictures(rng, clusters.centres(rng, 76 * 100)).reshape(100, 76, -1)

    def served(size: int) -> float:
        inputs = {"probe": sets[:size, 0], "candidates": sets[:size, 1:], "count": np.full(size, 75, np.int32)}
        return median_seconds(lambda: bench.served.signatures["rerank"](**tf.nest.map_structure(tf.constant, inputs)))

    def in_numpy(size: int) -> float:
        return median_seconds(lambda: bench.engine.head.walk(sets[:size, :1], sets[:size, 1:]))

    yield Row(f"search, {_QUERIES} queries", PYTHON, in_python, 20_000, "stored", peer)
    yield Row("search, one image", CLI, command, 20_000, "stored", peer_program)
    yield Row("search: `rerank` of 75", SAVED_MODEL, served, 10, "probes", in_numpy, "Our NumPy walk")


def export(bench: Workbench) -> Iterator[Row]:
    """The peer writes one function as ONNX, and does not check it."""

    def rows(format: str, suffix: str) -> Row:
        flags = [f"--model={bench.model}", f"--format={format}", f"--output={bench.new(suffix)}"]
        return Row(
            f"export: `{format}`",
            CLI,
            lambda _: bench.command("export", *flags),
            other=lambda _: bench.peer_program("inference.export_once", *bench.network),
        )

    model = load_model(bench.model)
    yield Row("export: `saved_model`", PYTHON, lambda _: once(lambda: write_saved_model(model, bench.new() / "1")))
    yield from map(rows, ("saved_model", "onnx"), ("", ".onnx"))


def peer_embeds(bench: Workbench) -> Callable[[int], float | None]:
    return lambda size: bench.peer_program("inference.embed_once", bench.folder(size), *bench.network)


FEATURES = {
    feature.__name__: feature
    for feature in (start_up, load, prepare, train_step, mine, embed, score, index, search, export)
}
