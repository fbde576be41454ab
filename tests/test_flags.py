import pytest
from conftest import ROOT

from reid_keras.cli import train
from reid_keras.cli.arguments import Arguments
from reid_keras.errors import ReidError
from reid_keras.settings.flagfile import format_flags, read_flagfile


def recipe_of(*words):
    arguments = Arguments(train.FLAGS)
    arguments.parse([str(word) for word in words])
    return train.read_recipe(arguments)


@pytest.mark.parametrize(
    "config", sorted(ROOT.glob("configs/**/*.cfg")), ids=lambda path: f"{path.parent.name}/{path.stem}"
)
def test_every_config_loads_from_any_directory(config, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert recipe_of(f"--flagfile={config}") != recipe_of()


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff--epochs=3\r\n--noneck\r\n",
        "  # indented\n\n --epochs = 3 \n--neck=False",
        "--epochs=3  # why\n--noneck # why",
        "--epochs=\"3\"\n--neck='false' # why",
        "--epochs 3\n--neck false",
        "--epochs=9\n--epochs=3\n// note\n--neck=0",
    ],
)
def test_flagfiles_as_people_write_them(tmp_path, text):
    (tmp_path / "a.cfg").write_bytes(text.encode())
    assert recipe_of("--flagfile", tmp_path / "a.cfg") == recipe_of("--epochs", "3", "--noneck")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("--neck\nfalse", "line 2: 'false' is no flag"),
        ("epochs=3", "line 1"),
        ("--epoch=3", "line 1: --epoch is unknown. Did you mean --epochs"),
        ("--epochs=three", "--epochs=three is not valid"),
        ("--epochs", "--epochs has no value"),
        ("--epochs=0", "--epochs=0 is out of range"),
        ("--learning_rate=nan", "--learning_rate=nan is out of range"),
        ("--backbone=vgg", "Choose from resnet10, resnet18, resnet34, resnet50"),
        ("--groups=3", "does not divide"),
        ("--flagfile=a.cfg", "includes itself"),
        ("--flagfile=b.cfg", "Cannot read --flagfile"),
    ],
)
def test_wrong_flags_are_named(tmp_path, text, message):
    (tmp_path / "a.cfg").write_text(text)
    with pytest.raises(ReidError, match=message):
        recipe_of(f"--flagfile={tmp_path}/a.cfg")


@pytest.mark.parametrize("value", ["", "a b", "a #b", "a#b", "it's", '"q"', " x ", "né=1"])
def test_written_flags_read_back(tmp_path, value):
    (tmp_path / "a.cfg").write_text(format_flags({"data": value}))
    assert read_flagfile(tmp_path / "a.cfg")[0].value == value
