"""The error for a file that is broken or ambiguous."""


class Problem(Exception):
    """Something wrong with the file. ``read_edges`` adds the path, and raises a ValueError."""

    def __init__(self, cause: str, at: int | None = None, unit: str = "line") -> None:
        super().__init__(cause)
        self.place = "" if at is None else f", {unit} {at}"

    def about(self, path: str) -> str:
        return f"{path}{self.place}: {self}"


def shown(value: object) -> str:
    """A piece of the file, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 120 else f"{text[:117]}..."
