"""The error that is meant for a user's eyes."""


class CurationError(Exception):
    """A fault that the user can mend. The message is one line, and names the cause."""


class NotReady(CurationError):
    """What a stage builds on is missing or out of date. The stage itself is not at fault."""


class TransientError(CurationError):
    """The same work may succeed if it is tried again."""


def is_full_disk(error: BaseException | None) -> bool:
    """The system, SQLite and DuckDB each have their words for it, and other libraries wrap those."""
    said = ("No space left on device", "Disk quota exceeded", "database or disk is full")
    causes: list[BaseException] = []
    while error is not None and error not in causes:  # Dagster raises a step's error again from its own wrapper.
        causes.append(error)
        error = error.__cause__ or error.__context__
    return any(words in str(one) for one in causes for words in said)


def first_line(error: BaseException) -> str:
    """A library's message, cut to fit inside one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
