"""Draws cartoon pedestrians: clothes belong to the person, light to the camera, pose to the shot."""

import io

import numpy as np
from PIL import Image, ImageDraw

HEIGHT = 128
WIDTH = 64
_PERSON, _CAMERA, _SHOT = range(3)


def _colour(rng: np.random.Generator, low: int = 15, high: int = 240) -> tuple[int, ...]:
    return tuple(rng.integers(low, high, 3).tolist())


def _draw_person(canvas: ImageDraw.ImageDraw, looks: np.random.Generator, pose: np.random.Generator) -> None:
    shirt, trim, trousers, bag = (_colour(looks) for _ in range(4))
    hair = _colour(looks, 5, 90)
    shoes = _colour(looks)
    skin = tuple(int(channel) for channel in looks.uniform(0.4, 1.0) * np.array([240, 195, 165]))
    half_width = looks.uniform(9, 14) * pose.uniform(0.8, 1.05)
    x = 32 + pose.uniform(-4, 4)
    top = pose.uniform(2, 9)
    stride = pose.uniform(2, 13)
    shoulder = top + 19
    hip = top + 60
    ankle = top + 112
    leg_covered = looks.choice([0.45, 1.0])
    arm_covered = looks.choice([0.4, 0.95])
    for side in (-1, 1):
        limbs = [
            ((x + side * 5, hip), (side * stride, ankle - hip), trousers, leg_covered, 9),
            ((x + side * half_width, shoulder + 2), (side * pose.uniform(1, 8), 38), shirt, arm_covered, 6),
        ]
        for (x0, y0), (dx, dy), cloth, covered, thickness in limbs:
            canvas.line([x0, y0, x0 + dx, y0 + dy], skin, thickness - 2)
            canvas.line([x0, y0, x0 + dx * covered, y0 + dy * covered], cloth, thickness)
        foot = x + side * (5 + stride)
        canvas.ellipse([foot - 5, ankle - 2, foot + 5, ankle + 4], shoes)
    canvas.rounded_rectangle([x - half_width, shoulder, x + half_width, hip + 2], 4, shirt)
    for stripe in range(looks.integers(0, 4)):
        y = shoulder + 9 + 10 * stripe
        canvas.line([x - half_width, y, x + half_width, y], trim, 3)
    if looks.random() < 0.4:
        centre = x + pose.choice([-1, 1]) * half_width
        canvas.rounded_rectangle([centre - 6, hip - 20, centre + 6, hip], 3, bag)
    canvas.ellipse([x - 7, top, x + 7, top + 18], skin)
    facing_away = pose.random() < 0.5
    canvas.chord([x - 7, top, x + 7, top + 18], *((120, 60) if facing_away else (180, 0)), hair)


def draw_pedestrian(person: int, camera: int, shot: int) -> bytes:
    """A 128 x 64 JPEG that depends on the three numbers alone."""
    site = np.random.default_rng([_CAMERA, camera])
    pose = np.random.default_rng([_SHOT, person, camera, shot])
    picture = Image.new("RGB", (WIDTH, HEIGHT), _colour(site, 80, 170))
    canvas = ImageDraw.Draw(picture)
    canvas.rectangle([0, pose.uniform(60, 100), WIDTH, HEIGHT], _colour(site, 70, 150))
    for left, top in pose.uniform(-10, [WIDTH, HEIGHT], (3, 2)):
        canvas.rectangle([left, top, left + 14, top + 25], _colour(pose, 70, 170))
    _draw_person(canvas, np.random.default_rng([_PERSON, person]), pose)
    light = site.uniform(0.7, 1.15) * site.uniform(0.88, 1.12, 3) * pose.uniform(0.9, 1.1)
    pixels = np.asarray(picture) * light + pose.normal(0, 4, (HEIGHT, WIDTH, 3))
    encoded = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(encoded, "JPEG", quality=90)
    return encoded.getvalue()
