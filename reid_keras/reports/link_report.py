"""Each person's tracks on a timeline, with the least certain joins first."""

import datetime
import math
from pathlib import Path

from reid_keras.data.image_files import read_image
from reid_keras.linking import LinkedTrack, LinkedTracks
from reid_keras.reports.page import Bar, Figure, Section, Strip, thumbnail, write_page

MAX_PEOPLE = 1000
MAX_TRACKS_PER_PERSON = 12


def write_link_report(path: Path, linked: LinkedTracks) -> None:
    """It reads the footage again, since linking keeps no picture."""
    by_person: dict[int, list[LinkedTrack]] = {}
    for track in sorted(linked.tracks, key=_certainty):
        by_person.setdefault(track.person, []).append(track)
    people = list(by_person.values())[:MAX_PEOPLE]
    pictures = _thumbnails(linked, [track for tracks in people for track in tracks[:MAX_TRACKS_PER_PERSON]])
    times = [time for track in linked.tracks for time in (track.start, track.end) if time is not None]
    limits = (min(times, key=_number), max(times, key=_number)) if times else (0, 0)
    joined = [_strip(tracks, pictures, limits) for tracks in people if len(tracks) > 1]
    alone = [_strip(tracks, pictures, limits) for tracks in people if len(tracks) == 1]

    text = f"{len(linked.tracks):,} tracks show {linked.people:,} people."
    if times:
        text += f" Each timeline runs from {_shown(limits[0])} to {_shown(limits[1])}."
    if len(people) < linked.people:
        text += f" The {len(people):,} least certain people are shown."
    sections = [Section("Summary", text)]
    if joined:
        explanation = "The least certain come first. Check the joins whose certainty is near 0 or below it."
        sections.append(Section("People with several tracks", explanation, strips=joined))
    if alone:
        sections.append(Section("People with one track", strips=alone))
    write_page(path, "Linked tracks", sections)


def _strip(
    tracks: list[LinkedTrack],
    pictures: dict[tuple[str, str], str],
    limits: tuple[datetime.datetime | int, datetime.datetime | int],
) -> Strip:
    title = f"Person {tracks[0].person}"
    if len(tracks) > 1:
        title += f": {len(tracks):,} tracks, with a lowest certainty of {_certainty(tracks[0]):.2f}"
    if len(tracks) > MAX_TRACKS_PER_PERSON:
        title += f" (the {MAX_TRACKS_PER_PERSON} least certain are shown)"
    shown = sorted(tracks[:MAX_TRACKS_PER_PERSON], key=lambda track: _number(track.start or 0))
    first = _number(limits[0])
    length = max(_number(limits[1]) - first, 1e-9)
    figures = []
    bars = []
    for track in shown:
        name = f"{track.camera} #{track.track}".strip()
        figures.append(
            Figure(pictures.get((track.camera, track.track), ""), track.camera, name, None, f"#{track.track}")
        )
        if track.start is not None and track.end is not None:
            start, end = ((_number(time) - first) / length for time in (track.start, track.end))
            bars.append(Bar(name, f"{_shown(track.start)} to {_shown(track.end)}", start, end))
    return Strip(title, [], figures, bars)


def _thumbnails(linked: LinkedTracks, tracks: list[LinkedTrack]) -> dict[tuple[str, str], str]:
    wanted = {(track.camera, track.track) for track in tracks}
    pictures = {}
    for picture in linked.source.crops():
        key = (picture.camera, picture.track)
        if key in wanted and key not in pictures:
            pictures[key] = thumbnail(read_image(picture.image))
    return pictures


def _certainty(track: LinkedTrack) -> float:
    return math.inf if track.certainty is None else track.certainty


def _number(time: datetime.datetime | int) -> float:
    return time.timestamp() if isinstance(time, datetime.datetime) else time


def _shown(time: datetime.datetime | int) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S") if isinstance(time, datetime.datetime) else f"frame {time:,}"
