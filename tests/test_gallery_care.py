"""Naming, labelling, renaming, erasing and moving what a gallery holds."""

import io
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import reid_keras
from reid_keras.data import image_files
from reid_keras.errors import ReidError
from reid_keras.gallery import Entry, Gallery, Picture, moving
from reid_keras.models import build_model
from reid_keras.settings import ModelSettings
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian


@pytest.fixture
def gallery(new_gallery):
    return new_gallery()


@pytest.fixture
def write(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written = []

    def write_files(*names):
        for name in names:
            written.append(name)
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_bytes(draw_pedestrian(len(written), 1, 0))

    return write_files


@pytest.fixture(scope="module")
def other_run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("other")
    build_model(ModelSettings(backbone="alexnet", height=64, width=32)).save(folder / "model.keras")
    return folder


def people(gallery):
    return [entry.person for entry in gallery.entries()]


def test_python_and_the_command_name_people_alike_and_erasure_finds_all(gallery, write, capsys, command):
    write("photos/ann/1.jpg", "photos/cy/1.jpg", "deep/monday/dan/1.jpg", "deep/monday/eve/1.jpg", "later/cy/2.jpg")
    gallery.add("photos")
    command("index", f"--gallery={gallery.folder}", "--images=deep")
    capsys.readouterr()
    gallery.add("later/cy")
    assert "1 pictures were stored without a person" in capsys.readouterr().err
    assert people(gallery) == ["ann", "cy", "dan", "eve", ""]
    assert (gallery.remove("cy"), gallery.remove(images=["photos/ann"]), people(gallery)) == (2, 1, ["dan", "eve"])


def test_spellings_of_a_name(gallery, write):
    write("1.jpg", "2.jpg", "3.jpg", "4.jpg")
    gallery.add(["1.jpg", "2.jpg", "3.jpg"], ["Jose\u0301 K", "José\u00a0K", "Ann"])
    with pytest.raises(ReidError, match=r"letter case(.|\n)*Ann and ann"):
        gallery.add("4.jpg", "ann")
    with pytest.raises(ReidError, match="Did you mean Ann"):
        gallery.remove("ann")
    assert (gallery.remove("Jose\u0301 K"), people(gallery)) == (2, ["Ann"])


def test_pictures_in_memory(gallery):
    encoded = [draw_pedestrian(person, 1, 0) for person in range(4)]
    images = [Image.open(io.BytesIO(each)) for each in encoded]
    assert gallery.add(np.asarray(images[0]), 7) == gallery.add(encoded[1], "bob") == 1
    assert gallery.add([images[2], Picture(images[3], "di", camera=2, time=5, metadata={"n": 1})]) == 2
    assert gallery.add(images[0]) == 0
    (hit, *_) = gallery.search(np.asarray(images[3])).people
    assert (hit.person, hit.camera, hit.time.timestamp(), hit.metadata) == ("di", "2", 5, {"n": "1"})
    assert [result.people[0].person for result in gallery.search_many(np.array(images[:2]))] == ["7", "bob"]
    assert gallery.remove(images=np.asarray(images[2])) == 1
    for arguments in (["missing.jpg"],), (encoded, ["a"]), (encoded[:1], [1.5]), (7,):
        with pytest.raises(ReidError):
            gallery.add(*arguments)


def test_a_blank_picture_is_named_and_never_matches(gallery, command, capsys):
    command("models")  # So that messages go to the terminal.
    black, white = (np.full((128, 64, 3), level, np.uint8) for level in (0, 255))
    gallery.add([black, draw_pedestrian(1, 1, 0)], ["a", "b"])
    assert ": blank" in capsys.readouterr().err
    result = gallery.search(white)
    assert (result.match, result.note) == (False, "The query is blank.")
    assert [(hit.person, hit.match) for hit in gallery.search(draw_pedestrian(1, 1, 1)).people] == [
        ("b", None),
        ("a", False),
    ]


def test_labels_travel_from_flags_and_manifests_to_filters(gallery, write, tmp_path, command, refusal, trained_run):
    write("a.jpg", "b.jpg", "c.jpg")
    (tmp_path / "m.csv").write_text(
        "File;Person;Cam;Time;Track;Shop\na.jpg;ann;gate;04.01.2027 08:00;3;north\nb.jpg;;hall"
    )
    where = f"--gallery={gallery.folder}"
    command("embed", f"--model={trained_run}", "--images=m.csv", "--output=m.npz")
    command("index", where, "--features=m.npz")
    command(
        "index", where, "--images=c.jpg", "--person=cy", "--camera=gate", "--time=2027-01-05", "--metadata=Shop=south"
    )
    assert command("index", where, "--list").splitlines()[0].endswith("a.jpg\tgate\t2027-01-04 08:00:00\t3\tShop=north")

    def found(*flags):
        (result,) = json.loads(command("search", where, "--query=b.jpg", "--camera=hall", "--json", *flags))["results"]
        return {hit["person"] for hit in result["people"]}

    assert found("--in_cameras=gate") == {"ann", "cy"}
    assert found("--after=2027-01-04T09:00") == found("--where=Shop=south") == {"cy"}
    assert "--after: " in refusal("search", where, "--query=b.jpg", "--after=1/4/2027")
    assert "--camera does not go with --remove" in refusal("index", where, "--remove", "--person=cy", "--camera=gate")
    assert "Removed 1 " in command("index", where, "--remove", "--before=2027-01-05")
    assert people(gallery) == ["", "cy"]


def test_features_without_the_gallerys_flip_averaging_are_refused(gallery, write, trained_run, command, refusal):
    write("a.jpg")
    command("embed", f"--model={trained_run}", "--flip_average", "--images=a.jpg", "--output=a.npz")
    assert "--noflip_average" in refusal("index", f"--gallery={gallery.folder}", "--features=a.npz")


def test_rename_and_merge(gallery, write, command, refusal):
    write("photos/ann/1.jpg", "photos/bob/1.jpg", "photos/bob/2.jpg")
    gallery.add("photos")
    where = f"--gallery={gallery.folder}"
    assert "merge them instead" in refusal("index", where, "--person=bob", "--rename=Ann")
    assert "no picture of cy" in refusal("index", where, "--person=bob", "--merge_into=cy")
    assert "Renamed 1 " in command("index", where, "--person=ann", "--rename=Ann")
    assert "Merged 2 " in command("index", where, "--person=bob", "--merge_into=Ann")
    assert [hit.person for hit in gallery.search("photos/bob/1.jpg").people] == ["Ann"]


@pytest.mark.parametrize("step", ["_embed", "_swap", "_settle_files"])
def test_a_move_that_is_cut_short_leaves_a_whole_gallery_and_continues(gallery, write, other_run, monkeypatch, step):
    write(*(f"photos/p{person}/1.jpg" for person in range(4)))
    gallery.add("photos", camera="gate")
    entries, old_id, original = gallery.entries(), gallery.model_id, getattr(moving, step)
    monkeypatch.setattr(image_files, "_CHUNK_FILES", 2)

    def cut_short(store, *rest):
        if step == "_settle_files" and not (gallery.folder / "next").exists():
            return original(store)
        if step == "_embed":
            original(store, rest[0], dict(list(rest[1].items())[:2]))
        elif step == "_swap":
            original(store, *rest)
        raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(moving, step, cut_short)
        gallery.move(other_run)
    with Gallery(gallery.folder) as reopened:
        assert (reopened.model_id == old_id) == (step != "_settle_files")
        assert reopened.search("photos/p2/1.jpg").hits[0].person == "p2"
        shutil.rmtree("photos/p0")  # Its new features are there already.
        assert reopened.move(other_run) == []
    with Gallery.create(gallery.folder) as moved:
        assert (moved.model_id, moved.entries()) == (reid_keras.load(other_run).model_id, entries)
        assert moved.search("photos/p2/1.jpg").hits[0].similarity == pytest.approx(1, abs=1e-3)
    assert sorted(path.name for path in gallery.folder.iterdir()) == ["gallery.sqlite", "model.keras"]


def test_a_move_names_the_files_that_are_gone(gallery, write, other_run, command, refusal, tmp_path):
    write("photos/a/1.jpg", "photos/b/1.jpg", "photos/c/1.jpg")
    gallery.add("photos")
    write("photos/a/1.jpg")
    (tmp_path / "photos/b/1.jpg").unlink()
    flags = [f"--gallery={gallery.folder}", f"--move_to={other_run}"]
    assert all(part in refusal("index", *flags) for part in ("a/1.jpg", "b/1.jpg", "--drop_missing"))
    assert len(gallery) == 3
    assert "holds 1." in command("index", *flags, "--drop_missing")
    with pytest.raises(ReidError, match="moved to another model"):
        gallery.search("photos/c/1.jpg")


def test_a_closed_pipe_is_no_error(gallery):
    entries = [Entry("x" * 200, "") for _ in range(2000)]
    gallery.add_features(np.ones((2000, 512)), entries, [b"%d" % row for row in range(2000)], gallery.model_id)
    script = (
        f"{sys.executable} -c 'from reid_keras.cli.main import main; main()' index --list --gallery={gallery.folder}"
    )
    assert subprocess.run(f"{script} | head -1", shell=True, capture_output=True).stderr == b""
