"""The one error that users are meant to read."""


class ReidError(Exception):
    """A problem that the user can cure. The message names the file or flag, and the cure.

    Example:
        try:
            reid_keras.load("no/such/run")
        except ReidError as error:
            print(error)
    """


def printable(text: str) -> str:
    """Users' text for a terminal, with control characters and undecodable bytes spelled out."""
    return str(text) if text.isprintable() else ascii(str(text))


def listing(lines: list[str], most: int = 20) -> str:
    """Indented lines for a message about many files, cut short after `most`."""
    rest = [f"... and {len(lines) - most} more"] if len(lines) > most else []
    return "".join(f"\n  {line}" for line in map(printable, lines[:most] + rest))
