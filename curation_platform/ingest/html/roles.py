"""Classification of elements as content or boilerplate by their tags and attributes."""

import re
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from turbohtml import Element, Text

from curation_platform.ingest.html.elements import BLOCK_TAGS, get_class, parse_names


class Role(Enum):
    """What the markup of an element says about its text."""

    NEUTRAL = auto()
    MAIN = auto()
    DELETED = auto()
    HIDDEN = auto()
    BOILERPLATE = auto()
    AMBIGUOUS = auto()  # Usually boilerplate, though some sites mark their content in the same way.
    COMMENTS = auto()


class Label(NamedTuple):
    role: Role
    keyword: str = ""  # The tag, the ARIA role or the word of a class or id that implies the role.


def _create_labels(keywords: dict[Role, str]) -> dict[str, Label]:
    return {keyword: Label(role, keyword) for role, names in keywords.items() for keyword in names.split()}


NO_LABEL = Label(Role.NEUTRAL)
_HIDDEN = Label(Role.HIDDEN, "hidden")
_SCREEN_READER_ONLY = Label(Role.HIDDEN, "screen-reader")
_TAG_LABELS = _create_labels(
    {
        Role.DELETED: "del s strike",
        Role.HIDDEN: "noscript dialog",
        Role.BOILERPLATE: "nav footer aside search",
        Role.AMBIGUOUS: "form",
        Role.MAIN: "main article",
    }
)
_ARIA_LABELS = _create_labels(
    {
        Role.HIDDEN: "dialog alertdialog tooltip",
        Role.BOILERPLATE: "navigation banner contentinfo complementary search menu menubar toolbar",
        Role.MAIN: "main",
        Role.NEUTRAL: "note doc-footnote doc-endnotes",
    }
)
# The words of class names and ids, in order of precedence.
_WORD_LABELS = _create_labels(
    {
        Role.BOILERPLATE: "advert advertisement breadcrumb breadcrumbs consent cookie cookies footer gdpr masthead "
        "modal nav navbar navfooter navheader navigation offcanvas pager pagination popup",
        Role.AMBIGUOUS: "ad ads author banner bio byline copyright cta disclaimer dropdown login menu meta newsletter "
        "postprofile promo recommended related share sharing sidebar signature signup social sponsor sponsored "
        "subscribe tags toc toolbar trending userinfo",
        Role.COMMENTS: "comment comments commentlist disqus respond",
        Role.NEUTRAL: "admonition callout footnote footnotes note sidenote tip warning",
    }
)
_WORD_RANKS = {word: rank for rank, word in enumerate(_WORD_LABELS)}
# A class such as `has-sidebar` or `tag-cookies` describes a state or a topic, not the element's function.
_MODIFIER_WORDS = parse_names("category has is no tag with without")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_HIDDEN_CLASS = re.compile(r"hidden|hide|d-none|material-(icons|symbols).*|mw-editsection")
_SCREEN_READER_CLASS = re.compile(r"(^|[-_])(sr-only|visually-?hidden|screen-?reader(-text|-only)?)$", re.IGNORECASE)
_RESPONSIVE_DISPLAY_CLASS = re.compile(r"(:|\bd-\w\w-)(block|flex|grid|inline|table)")
_HIDDEN_STYLE = re.compile(r"(?<![\w-])(display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
_DISCLOSURE_NAME = re.compile(r"accordion|collaps|faq|answer|spoiler|\btabs?\b|tabpanel", re.IGNORECASE)
_PANEL_TITLE_CLASS = re.compile(r"accordion|collapsible|faq|question|spoiler", re.IGNORECASE)
_MAX_PANEL_TITLE_LENGTH = 300
_MIN_MENU_LINK_SHARE = 0.7
_TAGS_WITH_LAYOUT_ID = parse_names("div ul ol table td")


def get_label(element: Element, tag: str, class_name: str) -> Label:
    """Classify `element`, whose tag and class attribute are `tag` and `class_name`."""
    if not element.matches("[style], [hidden], [role], div[id], ul[id], ol[id], table[id], td[id]"):
        label = _classify_attributes(tag, class_name, "", "", False)
    elif "line-through" in (style := element.attr("style") or ""):
        return _TAG_LABELS["del"]
    else:
        has_hidden_attribute = element.attr("hidden") not in (None, "until-found")
        is_styled_hidden = has_hidden_attribute or _HIDDEN_STYLE.search(style) is not None
        if is_styled_hidden and tag in BLOCK_TAGS and _follows_panel_title(element):
            is_styled_hidden = False
        # The id of a section or of a heading is a slug of its title, such as `cookies` or `comments`.
        element_id = element.attr("id") if tag in _TAGS_WITH_LAYOUT_ID and "sect" not in class_name else None
        label = _classify_attributes(tag, class_name, element_id or "", element.attr("role") or "", is_styled_hidden)
    if tag == "footer" and isinstance(element.parent, Element) and element.parent.tag == "blockquote":
        return label if label.role is Role.HIDDEN else NO_LABEL  # The attribution of a quotation.
    if label.keyword == "form" and _is_quiz(element):
        return NO_LABEL
    # Highlighters and API references put names such as `code-toolbar` and `signature` around code.
    return NO_LABEL if label.keyword in ("toolbar", "signature") and element.select_one("pre, code") else label


def _is_quiz(form: Element) -> bool:
    """Check whether `form` has radio buttons and no field to type in."""
    typed_fields = (
        "textarea, input:not([type]), [type=text], [type=email], [type=password], [type=search], [type=number]"
    )
    return form.select_one("[type=radio]") is not None and form.select_one(typed_fields) is None


def is_panel_title(element: Element) -> bool:
    """Check whether `element` has the class and the length of the title of an accordion panel."""
    return bool(_PANEL_TITLE_CLASS.search(get_class(element))) and len(element.text.strip()) <= _MAX_PANEL_TITLE_LENGTH


def _follows_panel_title(element: Element) -> bool:
    sibling = element.previous_sibling
    if isinstance(sibling, Text) and sibling.data.isspace():
        sibling = sibling.previous_sibling
    return isinstance(sibling, Element) and is_panel_title(sibling)


def is_hidden(element: Element) -> bool:
    """Check whether a browser hides `element` or strikes it through."""
    return get_label(element, element.tag, get_class(element)).role in (Role.HIDDEN, Role.DELETED)


def is_menu(element: Element, label: Label) -> bool:
    """Check whether `element` has a `label` of boilerplate and little but links, so that it need not be rendered."""
    if label.role not in (Role.HIDDEN, Role.BOILERPLATE, Role.AMBIGUOUS) or element.select_one("h1, main, article"):
        return False
    link_length = len("".join("".join([link.text for link in element.select("a")]).split()))
    return link_length >= _MIN_MENU_LINK_SHARE * len("".join(element.text.split())) > 0


@lru_cache(maxsize=1 << 14)
def _classify_attributes(tag: str, class_name: str, element_id: str, aria_role: str, is_styled_hidden: bool) -> Label:
    labels = [label for name in class_name.split() if (label := _classify_name(name))]
    if _SCREEN_READER_ONLY in labels:
        return _SCREEN_READER_ONLY
    if is_styled_hidden or (_HIDDEN in labels and not _RESPONSIVE_DISPLAY_CLASS.search(class_name)):
        # The closed panel of an accordion or of a tab set is content that one click displays.
        is_panel = tag in BLOCK_TAGS and _DISCLOSURE_NAME.search(f"{class_name} {element_id} {aria_role}")
        if not is_panel:
            return _HIDDEN
    element_label = _ARIA_LABELS.get(aria_role) or _TAG_LABELS.get(tag, NO_LABEL)
    if element_id and (id_label := _classify_name(element_id)):
        labels.append(id_label)
    keywords = [label.keyword for label in labels if label.role is not Role.HIDDEN]
    if not keywords or tag == "pre":
        return element_label
    name_label = _WORD_LABELS[min(keywords, key=_WORD_RANKS.__getitem__)]
    if name_label.role is Role.NEUTRAL:
        return NO_LABEL if tag == "aside" else element_label
    return name_label if element_label.keyword in ("", "article", "form") else element_label


@lru_cache(maxsize=1 << 14)
def _classify_name(name: str) -> Label | None:
    """Classify one class name or id. Return None if `name` has no known word."""
    if ":" in name or "[" in name:  # A utility class, which names a style.
        return None
    if _HIDDEN_CLASS.fullmatch(name):
        return _HIDDEN
    if _SCREEN_READER_CLASS.search(name):
        return _SCREEN_READER_ONLY
    keywords = []
    for word in map(str.lower, _WORD.findall(name)):
        if word in _MODIFIER_WORDS:
            break
        if word in _WORD_LABELS:
            keywords.append(word)
    return _WORD_LABELS[min(keywords, key=_WORD_RANKS.__getitem__)] if keywords else None
