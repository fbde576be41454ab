"""Decides whether a folder may hold a run: new, or an unfinished one with the same flags."""

import contextlib
from collections.abc import Iterator

import filelock

from reid_keras.errors import ReidError, listing
from reid_keras.files import atomic, check_writable, remove_drafts
from reid_keras.runs import FORMAT_VERSION, Run
from reid_keras.settings import AdaptSettings, Recipe
from reid_keras.settings.flagfile import flag_text, format_flags, read_flagfile
from reid_keras.settings.training import PRETRAINED

_LOCK = ".lock"
_HEADER = "# reid-keras run, format "


def check_run_folder(run: Run, recipe: Recipe | AdaptSettings) -> None:
    given = f"--output_dir={run.folder}"
    if run.metrics.exists():
        raise ReidError(f"{given} holds a finished run, which is never overwritten. Choose a new folder.")
    if run.checkpoint.exists():
        check_same_flags(run, recipe)
    elif run.folder.is_dir() and not _started_by_us(run) and any(p.name[0] != "." for p in run.folder.iterdir()):
        raise ReidError(f"{given} holds other files. Choose a new or empty folder.")
    check_writable(run.flags, "output_dir")


def check_same_flags(run: Run, recipe: Recipe | AdaptSettings) -> None:
    before = {name: flag_text(value) for name, value in type(recipe)().flag_values().items()}
    before |= {flag.name: flag.value or "" for flag in read_flagfile(run.flags)}
    if before.get("backbone_weights") == "imagenet":
        before["backbone_weights"] = PRETRAINED
    now = {name: flag_text(value) for name, value in recipe.flag_values().items()}
    changed = [
        f"--{name} was {before.get(name) or 'unset'} and is now {now.get(name) or 'unset'}"
        for name in before | now
        if before.get(name) != now.get(name)
    ]
    if changed:
        raise ReidError(
            f"--output_dir={run.folder} holds a run with other flags. "
            f"Restore them, or choose a new folder.{listing(changed)}"
        )


@contextlib.contextmanager
def claimed(run: Run, recipe: Recipe | AdaptSettings) -> Iterator[None]:
    """Keeps other processes out of the run, and records its flags."""
    try:
        lock = filelock.FileLock(run.folder / _LOCK).acquire(blocking=False)
    except filelock.Timeout as error:
        raise ReidError(f"Another process is training in --output_dir={run.folder}. Choose a new folder.") from error
    with lock:
        check_run_folder(run, recipe)
        remove_drafts(run.folder)
        if not run.checkpoint.exists():
            run.best.unlink(missing_ok=True)  # Of an attempt whose flags may have been others.
        with atomic(run.flags) as draft:
            draft.write_text(f"{_HEADER}{FORMAT_VERSION}\n{format_flags(recipe.flag_values())}", encoding="utf-8")
        yield


def _started_by_us(run: Run) -> bool:
    return run.flags.is_file() and run.flags.read_bytes().startswith(_HEADER.encode())
