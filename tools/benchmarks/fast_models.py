"""Images a second of the presets beside OSNet x1.0, in each runtime, and the time to a first answer."""

import argparse
import functools
import sys
import tempfile
from pathlib import Path

import reid_keras
from reid_keras.data.reader import read_pictures
from reid_keras.export.onnx_file import write_onnx
from reid_keras.gallery import Gallery
from reid_keras.models import load_model
from reid_keras.zoo import PRESETS
from tools.benchmarks.timing import PEER_MODULE, ask_peer, median_seconds, process_seconds

_LOAD = "import sys, reid_keras; reid_keras.load(sys.argv[1])"


def files_per_second(model: str | Path, files: list[str]) -> float:
    extractor = reid_keras.load(model)
    extractor.warm_up()
    return len(files) / median_seconds(functools.partial(extractor.embed, files), 3, 0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", required=True, help="A folder of JPEG crops.")
    parser.add_argument("--peer", required=True, help="A Python that has torchreid, ONNX Runtime and OpenVINO.")
    parser.add_argument("--model", default="gsrw_fast_general")
    options = parser.parse_args()
    pictures = read_pictures(options.images, people="unused")[:1000]
    files = [picture.path for picture in pictures]
    with tempfile.TemporaryDirectory() as scratch:
        ours, small, theirs = (Path(scratch, f"{name}.onnx") for name in ("ours", "ours_int8", "osnet"))
        write_onnx(load_model(options.model), ours)
        write_onnx(load_model(options.model), small, int8_crops=pictures)
        print("torchreid, from files:", ask_peer(options.peer, "inference.osnet", options.images, theirs))
        for name in sorted(PRESETS.keys() - {options.model}):
            print(f"{name}, from files: {files_per_second(name, files[:64]):.0f}", flush=True)
        for name, model in (("TensorFlow", options.model), ("ONNX", ours), ("ONNX int8", small)):
            print(f"Ours in {name}, from files: {files_per_second(model, files):.0f}", flush=True)
        ask_peer(options.peer, "runtimes.quantize", theirs, theirs.with_stem("osnet_int8"))
        for path in (ours, theirs, small, theirs.with_stem("osnet_int8")):
            print(f"{path.stem}, from pixels:", ask_peer(options.peer, "runtimes.runtimes", path), flush=True)

        with Gallery.create(Path(scratch, "gallery"), ours) as gallery:
            gallery.add(pictures)
        programs = {
            "search": (sys.executable, "tools/search.py", f"--gallery={gallery.folder}", f"--query={files[0]}"),
            "load": (sys.executable, "-c", _LOAD, ours),
            "torchreid's load": (options.peer, *PEER_MODULE, "inference.osnet", options.images),
        }
        for name, words in programs.items():
            print(f"{name}, as a whole program: {median_seconds(functools.partial(process_seconds, *words), 3):.2f} s")


if __name__ == "__main__":
    main()
