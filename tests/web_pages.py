"""Pages for the tests of HTML extraction."""

from curation_platform.ingest.pages import extract_page

PARAGRAPH = (
    "The ferry leaves the northern pier at dawn and reaches the island two hours later. Passengers who bring a "
    "bicycle pay a small fee, and in winter the crossing is often cancelled because of ice in the harbor."
)


def extract_text(markup):
    text, _ = extract_page(markup.encode(), "text/html; charset=utf-8", None)
    return text


def render_fragment(markup):
    """Return the text of `markup` when it stands between two paragraphs of an article."""
    text = extract_text(f"<article><p>{PARAGRAPH}</p>{markup}<p>{PARAGRAPH}</p></article>")
    assert text.startswith(PARAGRAPH) and text.endswith(PARAGRAPH)
    return text.removeprefix(PARAGRAPH).removesuffix(PARAGRAPH).strip("\n")
