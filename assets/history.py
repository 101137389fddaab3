"""Keep addresses and secrets out of the errors in Dagster's history, which no purge reaches."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

import dagster as dg

from curation_platform.clean.masking import mask_text
from curation_platform.errors import first_line


class MaskedFailure(dg.Failure):
    """Dagster stores the masked description. A command shows `original` in the terminal, which is not stored."""

    def __init__(self, original: Exception) -> None:
        super().__init__(mask_text(first_line(original), strict=True), allow_retries=False)
        self.original = original


class MaskedTraceback(Exception):
    """The masked text of an exception chain."""


@contextmanager
def mask_errors() -> Iterator[None]:
    """Replace an exception if any message in its chain needs masking. Other exceptions pass unchanged."""
    try:
        yield
    except Exception as error:
        text = _format_chain(error)
        if (masked_text := mask_text(text, strict=True)) == text:
            raise
        masked: Exception = MaskedFailure(error)
        if isinstance(error, dg.RetryRequested):
            masked = dg.RetryRequested(error.max_retries, error.seconds_to_wait)
        try:
            raise masked from MaskedTraceback(masked_text)
        finally:
            masked.__context__ = None


def _format_chain(error: BaseException) -> str:
    """Format `error` with every cause and context. Dagster also stores a context that `raise ... from` suppresses."""
    pending, chain = [error], []
    while pending:
        if (current := pending.pop()) not in chain:
            chain.append(current)
            pending += filter(None, (current.__cause__, current.__context__))
    return "\n".join("".join(traceback.format_exception(item, chain=False)) for item in chain)
