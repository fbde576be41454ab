"""Runs the manual's commands and Python examples, page by page, on generated people."""

import ast
import functools
import importlib
import json
import os
import re
import shlex
import shutil
import subprocess
import textwrap

import layouts
import numpy as np
import pytest
from conftest import ROOT

import reid_keras
from reid_keras.backbones import build_backbone
from reid_keras.cli.arguments import Arguments
from reid_keras.cli.main import COMMANDS, command_module
from reid_keras.evaluation import LabelledFeatures, write_features
from reid_keras.gallery import Gallery
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
# Their commands need the real data sets, so only their flags are checked.
MEASUREMENTS = ("benchmarks.md", "model_card.md")
SET_UP = ("make", "pip", "source", "docker", "export")
SHRUNK = ["--backbone_weights=none", "--height=42", "--width=42", "--epochs=1", "--output_dir=shrunk"]

_BLOCK = re.compile(r"^```(sh|python)\n(.*?)^```", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"(?:python tools/(\w+)\.py|reid-keras (\w+)) ?(.*)")


def commands(script):
    for line in script.replace("\\\n", " ").splitlines():
        if line.split()[0] not in SET_UP:
            script_name, name, flags = _COMMAND.fullmatch(line).groups()
            yield script_name or name, shlex.split(flags, comments=True)


def check_flags(name, words):
    Arguments(importlib.import_module(f"reid_keras.cli.{name}").FLAGS).parse(words)


@pytest.fixture
def workplace(tmp_path, monkeypatch, trained_run, cache, rng):
    """Everything that the manual assumes its reader to have."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr("tensorflow_datasets.core.constants.DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    (tmp_path / ".cache").mkdir()
    (tmp_path / ".cache" / "reid_keras").symlink_to(cache)
    shutil.copytree(trained_run, "runs/market", copy_function=os.symlink)
    layouts.write_market(tmp_path / "PATH")
    layouts.write_viper(tmp_path)
    layouts.write_cuhk01(tmp_path / "path/to/CUHK01")
    people = {"photos/ann": 900, "photos/bob": 901, "sightings": 902} | {f"crops/{n}": 910 + n for n in range(10)}
    for folder, person in people.items():
        (tmp_path / folder).mkdir(parents=True)
        for shot in range(3):
            (tmp_path / folder / f"{shot}.jpg").write_bytes(draw_pedestrian(person, shot, 0))
    for name, person in (("someone", 900), ("other", 901)):
        (tmp_path / f"{name}.jpg").write_bytes(draw_pedestrian(person, 3, 1))
    for camera, first_person in (("gate", 900), ("hall", 902)):
        layouts.write_footage(tmp_path / "footage", camera, {n: (first_person + n, 1, 40, n) for n in range(4)})
    # Reading PyTorch's files has a test of its own.
    monkeypatch.setattr(
        "reid_keras.cli.convert.read_checkpoint", lambda _: layouts.torch_tensors(build_backbone("resnet18"))
    )
    sides = [LabelledFeatures(rng.normal(size=(30, 8)), rng.integers(5, size=30)) for _ in range(2)]
    write_features(tmp_path / "features.npz", *sides)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if _BLOCK.search(page.read_text())], ids=lambda page: page.name
)
def test_a_pages_examples_run(page, workplace, command, unexported, server):
    text = page.read_text().replace("http://localhost:8501/v1/models/reid", server.urls["rest"])
    for language, script in _BLOCK.findall(text.replace("grpc://localhost:8500/reid", server.urls["grpc"])):
        if language == "python":
            exec(script, {})
        elif script.startswith("curl"):
            if shutil.which("curl") or os.environ.get("CI"):
                answers = subprocess.check_output(
                    ["bash", "-ec", script], env=os.environ | {"no_proxy": "*"}, text=True
                )
                assert all(
                    json.loads(each)["predictions"][0]["valid"] for each in re.findall(r'\{"pred.*?\}\]\}', answers)
                )
                assert answers.count("predictions") == script.count("curl")
        else:
            for name, words in commands(script):
                if page.name in MEASUREMENTS:
                    assert name == "benchmark" or check_flags(name, words) is None
                elif name == "adapt":
                    assert command(name, *words, "--model=runs/market")
                elif name == "train":
                    unexported(*words, *SHRUNK)
                    shutil.rmtree("shrunk")
                else:
                    assert command(name, *words)


def docstring_examples():
    """Each example of the Python API, with the module that it stands in."""
    for path in sorted(set(ROOT.glob("reid_keras/**/*.py")) - set(ROOT.glob("reid_keras/cli/*"))):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                example = (ast.get_docstring(node) or "").partition("Example:\n")[2]
                if example:
                    yield module, textwrap.dedent(example)


def test_the_docstrings_examples_run(workplace, monkeypatch, unexported):
    """An example may use its module's names, and a method's example may use a `model` and its `gallery`."""
    monkeypatch.setattr(reid_keras, "load", functools.cache(functools.partial(load_small_model, reid_keras.load)))
    model = reid_keras.load()
    with Gallery.create("people", "runs/market") as gallery:
        gallery.add("photos", camera="gate", time="2027-01-04 09:00", metadata={"shop": "north"})
    examples = list(docstring_examples())
    assert len(examples) > 40
    for number, (module, example) in enumerate(examples):
        with Gallery(shutil.copytree("people", f"people_{number}")) as gallery:
            gallery.engine = model
            names = {"np": np, "reid_keras": reid_keras, "model": model, "gallery": gallery}
            example = example.replace('"runs/site", epochs=0', '"runs/site", epochs=0, model="runs/market"')
            exec(example, vars(importlib.import_module(module)) | names)


def load_small_model(load, model="runs/market", *settings):
    return load(model, *settings)


@pytest.mark.parametrize(
    "config", sorted(ROOT.glob("configs/**/*.cfg")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_a_config_states_its_own_command_and_its_score(config):
    text, name = config.read_text(), config.relative_to(ROOT).as_posix()
    if name != "configs/quickstart.cfg":
        ((command, words),) = commands(re.search(r"#   (python (?:.*\\\n)*.*)", text)[1].replace("\n#", "\n"))
        check_flags(command, words)
        assert f"--flagfile={name}" in words
        assert re.search(r"not measured|docs/(benchmarks|model_card)\.md", text)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_leads_with_a_valid_example_and_its_required_flags(name, command):
    text = command(name, "--help")
    ((shown, words),) = commands(text.split("Example:\n")[1].splitlines()[0].strip())
    check_flags(shown, words)
    assert shown == name
    for flag in command_module(name).REQUIRED:
        assert any(word.startswith(f"--{flag}=") for word in words)
        assert text.index("Required flags:") < text.index(f"\n  --{flag}") < text.index("Other flags:")
    assert re.fullmatch(r"reid-keras \d+\.\d+\.\d+\n", command(name, "--version"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\(([\w./]*)#?([\w-]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings], anchor
