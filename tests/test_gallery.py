import contextlib
import signal
import sqlite3
import subprocess
import sys

import numpy as np
import pytest

from reid_keras.errors import ReidError
from reid_keras.gallery import Entry, Filter, Gallery, shortlists, sketches
from reid_keras.gallery.store import Store
from reid_keras.settings import SearchSettings
from reid_keras.vectors import unit

# Adds pictures `first` to `last` in chunks of 50, and kills itself before a chosen SQL statement.
WRITER = """
import os, signal, sys
import numpy as np
from reid_keras.gallery import Entry, Gallery, sketches
sketches.EXACT_LIMIT, sketches.BLOCK = 100, 32
first, last, statement, turn = int(sys.argv[2]), int(sys.argv[3]), sys.argv[4], int(sys.argv[5])
gallery = Gallery(sys.argv[1])
seen = []
def watch(sql):
    changes = gallery._store.db.total_changes
    if sql.startswith(statement) and changes not in (0, *seen):  # Readers commit too, with nothing new.
        seen.append(changes)
        if len(seen) == turn:
            os.kill(os.getpid(), signal.SIGKILL)
gallery._store.db.execute("PRAGMA cache_size = 1")  # So that half-done work reaches the file.
gallery._store.db.set_trace_callback(watch)
features = np.load(sys.argv[6])
for start in range(first, last, 50):
    rows = range(start, start + 50)
    digests = [b"%d" % row for row in rows]
    gallery.add_features(features[rows], [Entry(str(row), "") for row in rows], digests, gallery.model_id)
"""


@pytest.fixture
def gallery(new_gallery, monkeypatch):
    """Sketched beyond 100 pictures."""
    monkeypatch.setattr(sketches, "EXACT_LIMIT", 100)
    monkeypatch.setattr(sketches, "BLOCK", 32)
    return new_gallery()


@pytest.fixture
def features(rng, tmp_path):
    """Five pictures of each of 400 people."""
    rows = unit(np.repeat(rng.normal(size=(400, 512)), 5, axis=0) + 0.7 * rng.normal(size=(2000, 512)))
    np.save(tmp_path / "features.npy", rows)
    return rows


def add(gallery, features, rows):
    entries = [Entry(f"/pictures/{row}.jpg", f"person-{row // 5}-") for row in rows]
    return gallery.add_features(features[rows], entries, [b"%d" % row for row in rows], gallery.model_id)


def writer(gallery, first, last, statement="never", turn=0):
    words = [gallery.folder, first, last, statement, turn, gallery.folder.parent / "features.npy"]
    return subprocess.Popen([sys.executable, "-c", WRITER, *map(str, words)])


def assert_whole(folder, features, count):
    with contextlib.closing(sqlite3.connect(folder / "gallery.sqlite")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
    with Gallery(folder) as gallery:
        assert sorted(int(entry.name) for entry in gallery.entries()) == list(range(len(gallery))) == list(range(count))
        with gallery._store.transaction():
            nearest = np.concatenate(gallery._searcher.shortlists.nearest(features[:count], 1))
            assert [int(entry.name) for entry in gallery._store.entries(nearest)] == list(range(count))


@pytest.mark.parametrize("count", [5, 90, 2000])
def test_search_finds_a_persons_pictures_exact_or_sketched(gallery, features, count, monkeypatch):
    monkeypatch.setattr(shortlists, "_CANDIDATES", 20)
    add(gallery, features, range(count))
    rows = [0, count // 2, count - 1]
    for row, result in zip(rows, gallery.search_features(features[rows], SearchSettings(5, 10)), strict=True):
        assert [hit.person for hit in result.hits] == [f"person-{row // 5}-"] * 5
        assert result.match is (True if count >= 100 else None)
        assert max(hit.similarity for hit in result.hits) == pytest.approx(1, abs=1e-3)
    assert (gallery._searcher.shortlists._sketches is not None) == (count > 100)


def test_an_empty_gallery_has_no_match(gallery, features):
    (result,) = gallery.search_features(features[:1])
    assert (result.hits, result.match) == ([], False)


def test_several_pictures_average_their_scores(gallery, features):
    add(gallery, features, range(2, 40))
    settings = SearchSettings(top=38, rerank="none")
    results = gallery.search_features([features[0], features[1], features[:2]], settings)
    first, second, both = ([hit.score for hit in sorted(result.hits, key=lambda hit: hit.name)] for result in results)
    assert both == pytest.approx(np.mean([first, second], axis=0), abs=1e-3)


def test_adding_again_adds_nothing_but_a_missing_person(gallery, features):
    assert gallery.add_features(features[[0, 0]], [Entry("a", ""), Entry("b", "")], [b"0"] * 2, gallery.model_id) == 1
    assert (add(gallery, features, range(3)), add(gallery, features, range(3)), len(gallery)) == (2, 0, 3)
    assert gallery.entries()[0] == Entry("a", "person-0-")


@pytest.mark.parametrize("count", [20, 103, 300])
def test_a_removed_person_leaves_no_trace_in_any_file(gallery, features, count):
    add(gallery, features, range(count))
    gallery.search_features(features[:1])
    traces = [b"person-1-", b"/pictures/7.jpg", features[7].astype("<f2").tobytes()[:64]]
    if count > 100:
        traces.append(sketches._read_blocks(gallery._store)[0][2][7].tobytes())

    def on_disk():
        content = b"".join(path.read_bytes() for path in gallery.folder.glob("gallery*"))
        return [trace in content for trace in traces]

    assert all(on_disk())
    with Gallery(gallery.folder) as other:
        assert other.remove("person-1-") == 5
    assert not any(on_disk())
    assert len(gallery) == count - 5
    gone, kept = gallery.search_features(features[[7, 12]])
    assert "person-1-" not in {hit.person for hit in gone.hits}
    assert kept.hits[0].person == "person-2-"


def test_a_reader_sees_what_another_writer_adds(gallery, features):
    with Gallery(gallery.folder) as other:
        for end in (50, 100, 150):
            add(other, features, range(end - 50, end))
            assert gallery.search_features(features[[end - 1]])[0].hits[0].person == f"person-{end // 5 - 1}-"


@pytest.mark.parametrize(
    ("statement", "turn", "kept"),
    [
        ("INSERT INTO features", 75, 50),
        ("INSERT OR REPLACE INTO facts VALUES ('centre'", 1, 100),
        ("INSERT INTO sketches", 3, 100),
        ("COMMIT", 4, 150),
    ],
)
def test_a_kill_in_mid_add_loses_nothing_stored_before(gallery, features, statement, turn, kept):
    assert writer(gallery, 0, 250, statement, turn).wait() == -signal.SIGKILL
    assert_whole(gallery.folder, features, kept)
    assert writer(gallery, 0, 250).wait() == 0
    assert_whole(gallery.folder, features, 250)


def test_two_writers_store_each_picture_once(gallery, features):
    assert [each.wait() for each in [writer(gallery, 0, 600), writer(gallery, 200, 800)]] == [0, 0]
    assert_whole(gallery.folder, features, 800)


def test_a_full_disk_loses_nothing(gallery, features):
    add(gallery, features, range(50))
    gallery._store.db.execute("PRAGMA max_page_count = 30")
    with pytest.raises(ReidError, match="disk is full"):
        add(gallery, features, range(50, 1000))
    assert len(gallery) == len(gallery.entries()) == 50


def test_wrong_features_are_refused(gallery, features):
    for rows, model_id, message in [
        (features[:1], "another", "not the model of the gallery"),
        (features[:1, :9], gallery.model_id, "512 wide"),
        (features[:1] * np.nan, gallery.model_id, "NaN"),
    ]:
        with pytest.raises(ReidError, match=message):
            gallery.add_features(rows, [Entry("a", "")], [b"a"], model_id)
    assert len(gallery) == 0


def test_newer_and_damaged_files_are_explained(gallery):
    gallery._store.db.execute("PRAGMA user_version = 99")
    with pytest.raises(ReidError, match="Upgrade"):
        Gallery(gallery.folder)
    (gallery.folder / "other").write_text("no database" * 100)
    with pytest.raises(ReidError, match="damaged"):
        Store(gallery.folder / "other")


@pytest.mark.parametrize("count", [90, 2000])
def test_filters_apply_before_the_shortlist_is_cut(gallery, features, count):
    entries = [
        Entry(str(row), "", f"c{row % 40}", 1e9 + row, str(row // 5), {"shop": "north" if row % 3 else "south"})
        for row in range(count)
    ]
    cases = [
        (Filter(cameras=["c7", "c8"]), lambda row: row % 40 in (7, 8)),
        (Filter(after=1e9 + 50, before=1e9 + 60), lambda row: 50 <= row < 60),
        (Filter(cameras="c3", where={"shop": "south"}), lambda row: row % 120 == 3),
        (Filter(where={"track": 11}), lambda row: row // 5 == 11),
        (Filter(where={"shop": "west"}), lambda row: False),
    ]
    for end in (count - 7, count):  # The columns in memory follow an add.
        gallery.add_features(features[:end], entries[:end], [b"%d" % row for row in range(end)], gallery.model_id)
        for only, passes in cases:
            (result,) = gallery.search_features(features[:1], SearchSettings(top=5, shortlist=5), only=only)
            nearest = [row for row in np.argsort(-features[:end] @ features[0]) if passes(row)][:5]
            assert {int(hit.name) for hit in result.hits} == set(nearest)
    for only, message in [(Filter(cameras=["gate"]), "no camera 'gate'"), (Filter(where={"shp": 1}), "has a shp")]:
        with pytest.raises(ReidError, match=message):
            gallery.search_features(features[:1], only=only)


def test_an_erasure_that_a_full_disk_cut_short_is_finished_by_the_rerun(gallery, features, command, refusal):
    add(gallery, features, range(20))
    flags = [f"--gallery={gallery.folder}", "--remove", "--person=person-1-"]

    def full(store):
        raise ReidError("database or disk is full")

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Store, "compact", full)
        assert "full" in refusal("index", *flags)
    assert gallery.has_unfinished_erasure
    assert "holds 15" in command("index", *flags)
    assert not gallery.has_unfinished_erasure
