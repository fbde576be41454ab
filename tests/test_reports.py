import html.parser
import json
import os
import shutil
import subprocess

import pytest
from PIL import Image

from reid_keras.gallery import Gallery
from reid_keras.reports.page import Figure, Section, Strip, write_page
from tfds_builders.synthetic_pedestrians.drawing import draw_pedestrian


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += f"{data}\n"


def test_a_runs_report_shows_its_scores_and_is_self_contained(trained_run):
    page = Page((trained_run / "report.html").read_text())
    scores = json.loads((trained_run / "metrics.json").read_text())["test"]
    expected = ["embeds pictures of people", "synthetic", "After gsrw", "✓ right", "✗ wrong", "By the query's camera"]
    assert all(text in page.text for text in [*expected, f"{100 * scores['gsrw']['mAP']:.1f}"])
    assert [link[:14] for link in page.links] == ["data:image/svg"] * 3 + ["data:image/jpe"] * 16 * 11


@pytest.mark.skipif(not shutil.which("chromium") and not os.environ.get("CI"), reason="needs chromium on the PATH")
def test_the_report_renders_in_a_browser(trained_run, tmp_path):
    options = "headless disable-gpu disable-quic no-first-run disable-background-networking disable-component-update"
    flags = [f"--{name}" for name in [*options.split(), "disable-sync", *["no-sandbox"] * (os.geteuid() == 0)]]
    flags += [f"--user-data-dir={tmp_path}/profile", "--window-size=1100,1400", f"--screenshot={tmp_path}/page.png"]
    subprocess.run(
        ["chromium", *flags, (trained_run / "report.html").as_uri()], check=True, capture_output=True, timeout=120
    )
    pixels = {colour: count for count, colour in Image.open(tmp_path / "page.png").convert("RGB").getcolors(2**24)}
    right, wrong, first_curve = (11, 107, 203), (194, 65, 12), (31, 119, 180)
    assert min(pixels.get(colour, 0) for colour in (right, wrong, first_curve)) > 100
    assert len(pixels) > 10_000  # Only decoded pictures have so many colours.


def test_users_text_stays_text(tmp_path):
    name = '"><script>x</script><u>y'
    picture = Figure("data:,", name, name, True, name)
    write_page(
        tmp_path / "a.html",
        name,
        [Section(name, name, [[name], [name]], {name: "data:,"}, [Strip(name, [picture], [picture])])],
    )
    page = Page((tmp_path / "a.html").read_text())
    assert not {"script", "u"} & set(page.tags)
    assert name in page.text


def test_a_search_report_never_shows_a_file_that_changed(trained_run, tmp_path, command):
    files = [tmp_path / f"{shot}.jpg" for shot in range(4)]
    for shot, file in enumerate(files):
        file.write_bytes(draw_pedestrian(1, 1, shot))
    with Gallery.create(tmp_path / "g", trained_run) as gallery:
        gallery.add(files, "<u>x")
    files[1].unlink()
    files[2].write_bytes(draw_pedestrian(2, 1, 0))
    command("search", f"--gallery={tmp_path}/g", f"--query={files[0]}", f"--report={tmp_path}/r.html")
    page = Page((tmp_path / "r.html").read_text())
    assert (len(page.links), page.text.count("file gone or changed"), page.text.count("<u>x")) == (2 + 3, 2, 1 + 4)
