import csv
import json
import re
import shutil

import layouts
import numpy as np
import pytest
from colour_model import ColourModel
from numpy.testing import assert_allclose, assert_array_equal

import reid_keras
from reid_keras.data.pictures import Picture
from reid_keras.data.reader import read_pictures
from reid_keras.data.tracks.boxes import Boxes, read_boxes
from reid_keras.data.tracks.choosing import _hidden_shares, choose_boxes
from reid_keras.errors import ReidError
from reid_keras.linking import LiveLinker
from reid_keras.vectors import unit
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian

# The first person leaves and comes back. The hall's tracker uses the same ids for other people.
GATE = {1: (900, 1, 15, 0), 2: (901, 1, 40, 1), 3: (900, 25, 40, 2)}
HALL = {1: (903, 1, 30, 0), 2: (900, 5, 40, 1), 3: (901, 10, 40, 3)}
PEOPLE = {("gate", "1"): 1, ("gate", "2"): 2, ("gate", "3"): 1, ("hall", "1"): 3, ("hall", "2"): 1, ("hall", "3"): 2}


@pytest.fixture(scope="module")
def original_footage(tmp_path_factory):
    folder = tmp_path_factory.mktemp("footage")
    layouts.write_footage(folder, "gate", GATE, video=True)
    layouts.write_footage(folder, "hall", HALL)
    return folder


@pytest.fixture
def footage(original_footage, tmp_path, monkeypatch):
    monkeypatch.setattr("reid_keras.cli.link.load_extractor", lambda *_: ColourModel())
    monkeypatch.setattr("reid_keras.cli.link.ready_for", lambda _: None)
    return shutil.copytree(original_footage, tmp_path / "footage")


def people_of(tracks, **options):
    return {(each.camera, each.track): each.person for each in reid_keras.link(tracks, ColourModel(), **options).tracks}


def rewrite(path, change):
    path.write_text("".join(change(line.split(",")) + "\n" for line in path.read_text().splitlines()))


def test_the_command_links_across_gaps_and_cameras(footage, tmp_path, command):
    flags = [f"--tracks={footage}", f"--output={tmp_path}/people.csv", f"--report={tmp_path}/people.html", "--json"]
    assert json.loads(command("link", *flags)) == {"tracks": 6, "people": 3}
    rows = list(csv.DictReader((tmp_path / "people.csv").read_text().splitlines()))
    assert {(row["camera"], row["track"]): int(row["person"]) for row in rows} == PEOPLE
    assert (rows[2]["start"], rows[2]["end"], rows[3]["certainty"]) == ("25", "40", "")
    for camera in ("gate", "hall"):
        before, after = (
            np.loadtxt(each / f"{camera}.txt", delimiter=",") for each in (footage, tmp_path / "people_boxes")
        )
        before[:, 1] = [PEOPLE[camera, str(int(track))] for track in before[:, 1]]
        assert_array_equal(after, before)
    page = (tmp_path / "people.html").read_text()
    assert page.count("<img") == page.count('class="lane"') == 6
    least_certain = min((row for row in rows if row["certainty"]), key=lambda row: float(row["certainty"]))
    assert page.index("<h3>") == page.index(f"<h3>Person {least_certain['person']}:")


def test_only_a_few_boxes_are_embedded_and_no_picture_is_written(footage, tmp_path, command):
    model = ColourModel()
    reid_keras.link(footage, model)
    assert 6 <= model.embedded <= 17
    command("link", f"--tracks={footage}", f"--output={tmp_path}/out/people.csv")
    assert {path.suffix for path in (tmp_path / "out").rglob("*.*")} == {".csv", ".txt"}


@pytest.mark.parametrize(
    "change",
    [
        lambda cells: ",".join(f"{float(cell) + 0.2 * (1 < place < 6):.2f}" for place, cell in enumerate(cells)),
        lambda cells: ";".join([*cells[:2], *(f"{cell},25" for cell in cells[2:6])]),
        lambda cells: " ".join(cells) + "\r\n",
        lambda cells: ",".join([str(int(cells[0]) - 1), *cells[1:]]),
    ],
    ids=["decimal", "decimal comma", "spaces and empty lines", "counted from 0"],
)
@pytest.mark.parametrize("title", ["", "\ufeffGate, Monday,,,,,,\nframe,id,x,y,w,h\n"])
def test_a_box_file_as_users_save_it_gives_the_same(footage, tmp_path, change, title):
    expected = read_boxes(footage / "gate.txt")
    rewrite(footage / "gate.txt", change)
    (footage / "gate.txt").write_text(title + (footage / "gate.txt").read_text())
    linked = reid_keras.link(footage, ColourModel())
    assert [track.person for track in linked.tracks] == list(PEOPLE.values())
    linked.write_boxes(tmp_path)
    written = read_boxes(tmp_path / "gate.txt")
    assert_array_equal(written.frames, expected.frames)
    assert set(written.tracks) == {1, 2}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda cells: ",".join([str(int(cells[0]) + 5), *cells[1:]]), "past the end of .*gate.mkv, which has 40"),
        (lambda cells: ",".join([cells[0], "-1", *cells[2:]]), "without track ids"),
        (lambda cells: ",".join([cells[0], "7", *cells[2:]]), "track 7 has two boxes in frame 1"),
        (lambda cells: ",".join([*cells[:2], "0.1", "0.1", "0.2", "0.7"]), "most boxes are empty or outside"),
        (lambda cells: ",".join(cells[:5]), "gate.txt, line 1"),
        (lambda cells: ",".join([*cells[:2], "nan", *cells[3:]]), "gate.txt, line 1"),
        (lambda cells: ",".join([*cells[:2], "", *cells[3:]]), "gate.txt, line 1"),
        (lambda cells: "frame,id,x1,y1,x2,y2\n" + ",".join(cells), "Write them in this order"),
    ],
)
def test_wrong_boxes_are_refused_before_any_embedding(footage, change, message):
    rewrite(footage / "gate.txt", change)
    model = ColourModel()
    with pytest.raises(ReidError, match=message):
        reid_keras.link(footage, model)
    assert not model.embedded


def test_damaged_or_missing_footage_is_named(footage):
    video = footage / "gate.mkv"
    whole = video.read_bytes()
    for content in (whole[: len(whole) // 2], whole[:40], f"ffconcat version 1.0\nfile {footage}/hall.txt".encode()):
        video.write_bytes(content)
        with pytest.raises(ReidError, match=r"gate\.mkv.*cut off"):
            people_of(footage)
    video.unlink()
    with pytest.raises(ReidError, match=r"gate\.txt has boxes, but no video"):
        people_of(footage)
    video.write_bytes(whole)
    (footage / "hall" / "000007.jpg").unlink()
    with pytest.raises(ReidError, match="boxes in frame 7"):
        people_of(footage)
    (footage / "gate.txt").unlink()
    with pytest.raises(ReidError, match=r"gate\.mkv has no boxes"):
        people_of(footage)


def test_an_empty_box_file_is_a_camera_without_tracks(footage, tmp_path, command):
    (footage / "gate.txt").write_text("")
    assert people_of(footage) == {("hall", "1"): 1, ("hall", "2"): 2, ("hall", "3"): 3}
    flags = [f"--tracks={footage}/gate.mkv", f"--output={tmp_path}/p.csv", f"--report={tmp_path}/p.html"]
    assert "0 tracks into 0 people" in command("link", *flags)
    assert (tmp_path / "p_boxes" / "gate.txt").read_text() == ""


def test_boxes_are_clipped_and_a_track_of_empty_ones_stays_alone(footage):
    with (footage / "hall.txt").open("a") as file:
        file.write("3,8,400,20,64,128\n4,8,10,10,0,0\n35,9,-20,-30,92,178\n")
    found = people_of(footage)
    assert list(found.values()).count(found["hall", "8"]) == 1
    assert ("hall", "9") in found


def test_motchallenges_layout_needs_no_flags(footage, tmp_path):
    sequence = tmp_path / "train" / "MOT-01"
    (sequence / "gt").mkdir(parents=True)
    (footage / "hall").rename(sequence / "img1")
    (sequence / "gt" / "gt.txt").write_text((footage / "hall.txt").read_text() + "1,9,5,5,50,50,0,7,1\n")
    expected = {("MOT-01", track): int(track) for track in "123"}
    assert people_of(sequence) == people_of(sequence.parent) == expected
    (tmp_path / "MOT-01.txt").write_text("1,5,8,20,64,128\n")
    assert people_of(sequence.parent, boxes=tmp_path) == {("MOT-01", "5"): 1}


def test_no_input_is_overwritten(footage, tmp_path, refusal):
    message = refusal("link", f"--tracks={footage}", f"--output={tmp_path}/p.csv", f"--output_boxes={footage}")
    assert "would overwrite an input" in message


def test_crops_link_from_a_csv_and_twins_who_overlap_stay_apart(footage, tmp_path, command, refusal):
    lines = ["Path;Camera;Track ID;Time"]
    for camera, track, person, minutes in [
        ("=gate", 1, 900, (0, 5)),
        ("=gate", 2, 900, (4, 9)),
        ("=gate", 3, 901, (0, 2)),
        ("=gate", 4, 901, (3, 4)),
        ("hall", 1, 903, (0, 9)),
    ]:
        for minute in minutes:
            (tmp_path / f"{len(lines)}.jpg").write_bytes(draw_pedestrian(person, 0, len(lines)))
            lines.append(f"{len(lines)}.jpg;{camera};{track};2027-01-04 16:0{minute}")
    (tmp_path / "tracks.csv").write_text("\n".join(lines))
    assert list(people_of(tmp_path / "tracks.csv").values()) == [1, 2, 3, 3, 4]
    command("link", f"--tracks={tmp_path}/tracks.csv", f"--output={tmp_path}/people.csv")
    assert "\n'=gate,1,1,2027-01-04T16:00:00" in (tmp_path / "people.csv").read_text()
    assert "overwrite" in refusal("link", f"--tracks={tmp_path}/tracks.csv", f"--output={tmp_path}/tracks.csv")
    with pytest.raises(ReidError, match="name no track"):
        people_of([Picture(tmp_path / "1.jpg")])


def test_every_command_reads_footage_as_crops(footage):
    pictures = read_pictures(footage)
    assert {(picture.camera, picture.track) for picture in pictures} == set(PEOPLE)
    assert all(
        25 <= int(each.metadata["frame"]) <= 40 for each in pictures if (each.camera, each.track) == ("gate", "3")
    )


def test_footage_goes_through_a_features_file_into_a_gallery(footage, trained_run, tmp_path, command, refusal):
    model, gallery = f"--model={trained_run}", f"--gallery={tmp_path}/gallery"
    command("embed", model, f"--images={footage}", f"--output={tmp_path}/features.npz")
    command("index", model, gallery, f"--features={tmp_path}/features.npz")
    stored = json.loads(command("index", gallery, "--list", "--json"))["pictures"]
    assert {(each["camera"], each["track"]) for each in stored} == set(PEOPLE)
    assert all(each["name"].startswith("picture ") and each["metadata"]["frame"] for each in stored)
    assert "is footage" in refusal("search", gallery, f"--query={footage}")
    (tmp_path / "query.jpg").write_bytes(draw_pedestrian(1, 0, 0))
    printed = command("search", gallery, f"--query={tmp_path}/query.jpg", f"--report={tmp_path}/found.html")
    for text in (printed, (tmp_path / "found.html").read_text()):
        assert re.search(r"camera \w+, track \d+, frame \d+", text)


def test_a_list_file_beside_a_folder_of_crops_is_no_footage(tmp_path):
    (tmp_path / "ann").mkdir()
    (tmp_path / "ann" / "1.jpg").write_bytes(draw_pedestrian(1, 0, 0))
    (tmp_path / "holiday.mp4").write_bytes(b"x")
    for notes in ("ann/1.jpg 0 0\n", ""):
        (tmp_path / "ann.txt").write_text(notes)
        assert [picture.person for picture in read_pictures(tmp_path)] == ["ann"]


def test_hidden_shares_equal_a_loop_and_the_unhidden_box_is_chosen(rng):
    frames = np.sort(rng.integers(12, size=60))
    starts = rng.integers(50, size=(60, 2))
    corners = np.hstack([starts, starts + rng.integers(5, 40, (60, 2))])
    corners[:, 3] = 50 + rng.permutation(60)
    expected = np.zeros(60)
    for i, own in enumerate(corners):
        for other in corners[(frames == frames[i]) & (corners[:, 3] > own[3])]:
            shared = np.prod((np.minimum(own[2:], other[2:]) - np.maximum(own[:2], other[:2])).clip(0))
            expected[i] = max(expected[i], shared / np.prod(own[2:] - own[:2]))
    assert_allclose(_hidden_shares(frames, corners), expected, atol=1e-6)
    corners = np.array([[10, 10, 40, 90], [15, 10, 45, 95], [-20, 10, 10, 90], [10, 10, 40, 88]], np.float32)
    assert choose_boxes(Boxes(np.array([1, 1, 2, 3]), np.array([1, 2, 1, 1]), corners), (100, 100)).tolist() == [1, 3]


def test_embed_boxes_equals_embedding_the_crops(rng):
    model = ColourModel()
    frame = rng.integers(256, size=(12, 16, 3), dtype=np.uint8).repeat(10, 0).repeat(10, 1)
    boxes = [[10.2, 5, 60, 110, 0.9], [200, 0, 260, 50, 0.9], [-9, -9, 30, 300, 0.9]]
    found = model.embed_boxes(frame, boxes, "rgb")
    assert_allclose(found[[0, 2]], model.embed([frame[5:110, 10:60], frame[:, :30]]))
    assert not found[1].any()
    assert_allclose(model.embed_boxes(frame[..., ::-1], boxes, "BGR"), found)
    assert model.embed_boxes(frame, [], "rgb").shape == (0, 256)
    for arguments in [(frame, boxes, "grb"), (frame / 255, boxes, "rgb"), (frame, [[50, 50, 20, 40]], "rgb")]:
        with pytest.raises(ReidError):
            model.embed_boxes(*arguments)


def test_live_ids_last_respect_overlaps_and_are_forgotten(rng):
    centres = unit(rng.normal(size=(40, 256)))
    linker = LiveLinker(ColourModel(), forget_after=100, max_people=10)

    def assign(person, start, end, camera="gate"):
        return linker.assign(centres[person] + 0.03 * rng.normal(size=(3, 256)), start, end, camera)

    assert [assign(0, 0, 5), assign(1, 0, 6), assign(0, 20, 25), assign(1, 22, 26, "hall")] == [1, 2, 1, 2]
    assert assign(0, 24, 30) == 3
    assert assign(1, 200, 210) == 4
    assert len(linker) == 1
    assert [assign(person, 220, 221) for person in range(2, 40)] == list(range(5, 43))
    assert len(linker) == 10
    linker.forget(1000)
    assert len(linker) == 0
