import csv

import pytest

from reid_keras.data.manifest import read_manifest, write_manifest
from reid_keras.data.pictures import Picture
from reid_keras.errors import ReidError

CLEAN = "path,identity,camera,split\na/1.jpg,007,gate 1,train\nb/é 2.jpg,7,gate 2,query\n"
ROWS = [Picture("a/1.jpg", "007", "gate 1", split="train"), Picture("b/é 2.jpg", "7", "gate 2", split="query")]


@pytest.fixture
def read(tmp_path):
    def read_text(text, encoding="utf-8"):
        (tmp_path / "m.csv").write_bytes(text.encode(encoding))
        return read_manifest(tmp_path / "m.csv")

    return read_text


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        CLEAN.replace("/", "\\").replace("train", "Train"),
        '"My people, March",,,\n\n' + CLEAN + CLEAN,
        'Split,Camera ID,notes,Person,"File Name"\ntrain,gate 1,"a,\nb",007,a/1.jpg\nquery,gate 2,,"7",b/é 2.jpg',
    ],
)
def test_spreadsheet_forms_read_as_the_clean_file(read, text):
    assert [picture.replace(metadata={}) for picture in read(text)] == ROWS


def test_camera_and_split_are_optional(read):
    assert read("identity,path\n0,a.jpg") == read("path,identity,camera,split\na.jpg,0") == [Picture("a.jpg", "0")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header"),
        ("a.jpg,1\n", "no header"),
        ("path,identity\n", "lists no images"),
        ("path,identity,time\na.jpg,1,46401.34\n", "day numbers"),
        ("path,identity,person\n", "both give the identity"),
        (CLEAN + "c.jpg,,1,train\n", "line 4: no identity"),
        ("title\n" + CLEAN + "c.jpg,1,,\n", "line 5: no camera and no split"),
        (CLEAN + "c.jpg,1,1,spare\n", "line 4: the split 'spare'"),
        (CLEAN + "c,d.jpg,1,1,train\n", "line 4: more cells"),
        (CLEAN + "a/1.jpg,8,1,train\n", "line 4: a/1.jpg is another person in line 2"),
        (CLEAN + '"c.jpg,1,1,train\n', "line 4: .* quotes"),
    ],
)
def test_faults_name_their_line_and_cause(read, text, message):
    with pytest.raises(ReidError, match=message):
        read(text)


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_other_encodings_are_refused(read, encoding):
    with pytest.raises(ReidError, match="CSV UTF-8"):
        read(CLEAN, encoding)


def test_names_stay_text_in_a_spreadsheet_and_read_back(tmp_path):
    names = ["=1+1", "-1", "@x", "+1", "'=1", "'tis", 'a,"b"', "<b>x"]
    rows = [Picture(f"{index}.jpg", name, name, split="train") for index, name in enumerate(names)]
    write_manifest(tmp_path / "m.csv", rows)
    cells = csv.reader((tmp_path / "m.csv").read_text("utf-8-sig").splitlines())
    assert not any(cell.startswith(tuple("=+-@")) for row in cells for cell in row)
    assert read_manifest(tmp_path / "m.csv") == rows
