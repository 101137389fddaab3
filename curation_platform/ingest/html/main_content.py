"""Selection of the blocks that are a page's main content."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from itertools import accumulate
from math import inf

from curation_platform.ingest.html.blocks import Block, Region
from curation_platform.ingest.html.elements import HEADING_TAGS, parse_names
from curation_platform.ingest.html.roles import Role

# The bytes of a block that do not count as prose, so that labels and menu items weigh almost nothing.
_SHORT_BLOCK_BYTES = 30
# Every byte also has this weight, which ranks the regions of a page with no prose.
_SHORT_BLOCK_WEIGHT = 0.02
# The factor for text outside <main>, on a page that has one.
_OUTSIDE_MAIN_WEIGHT = 0.25
# The regions with one label are kept if they hold this share of the page's prose. Roles are applied in this order.
_MIN_KEPT_SHARES = {Role.BOILERPLATE: 0.9, Role.HIDDEN: 0.5, Role.AMBIGUOUS: 0.5, Role.COMMENTS: 0.7}
# Hidden text is kept only if the visible prose has less than this weight, as when a script reveals the page.
_MIN_VISIBLE_WEIGHT = 300
# A labelled region is a wrapper of the content if it has the title or <main>, and this share of the prose.
_MIN_WRAPPER_SHARE = 0.4
# The share of the current root's prose that a descendant needs to become the root.
_MIN_ROOT_SHARE = 0.85
_MIN_ARTICLE_SHARE = 0.5
_MIN_SIBLING_WEIGHT = 10
_MAX_LINK_SHARE = 0.6
_MAX_LIST_LINK_SHARE = 0.85
# A region of links is content if its prose weight per character exceeds these, as with linked teasers.
_MIN_ROOT_PROSE_DENSITY = 0.2
_MIN_PROSE_DENSITY = 0.3
_MAX_TITLE_DISTANCE = 20  # In blocks.
# A linked <h1> with fewer bytes is the name of the site.
_MIN_LINKED_TITLE_BYTES = 20
_POST_CLASS = re.compile(r"post|answer|question|message|comment|reply", re.IGNORECASE)
_LAYOUT_TAGS = parse_names("article body center div header main section")
_LIST_TAGS = parse_names("ul ol dl table")
_TEXT_TAGS = HEADING_TAGS | parse_names("p pre blockquote ul ol dl")


def select_main_content(blocks: list[Block], body: Region) -> list[Block]:
    """Return the main content among `blocks`, in document order. `body` is the region that contains them all."""
    selection = _Selection(blocks, body)
    for role, min_share in _MIN_KEPT_SHARES.items():
        selection.remove_labelled_regions(role, min_share)
    root = selection.find_root()
    thread = selection.find_thread()
    if thread and thread.start <= root.start and root.end <= thread.end:
        root = thread
    selection.remove_link_regions(root)
    if article := selection.find_commented_article(root):
        selection.remove_link_regions(article)
        lead_indexes = list(range(article.start, article.end))
    else:
        lead_indexes = selection.find_title_and_lead(root)
    return selection.get_kept_blocks([*lead_indexes, *range(root.start, root.end)])


class _RegionSums:
    """The sum of a per-block value over any region, in constant time."""

    def __init__(self, values: Iterable[float]) -> None:
        self._prefix_sums = [0.0, *accumulate(values)]

    def __getitem__(self, region: Region) -> float:
        return self._prefix_sums[region.end] - self._prefix_sums[region.start]


def _find_regions(root: Region, predicate: Callable[[Region], bool]) -> Iterator[Region]:
    """Yield the outermost descendants of `root` that satisfy `predicate`."""
    pending = list(root.children)
    while pending:
        region = pending.pop()
        if predicate(region):
            yield region
        else:
            pending += region.children


def _get_prose_weight(block: Block) -> float:
    # UTF-8 bytes weigh a Chinese or Japanese sentence about as much as its English translation.
    length, text_share = len(block.text.encode()), 1 - block.link_share
    return max(length * text_share - _SHORT_BLOCK_BYTES, 0) * text_share + length * _SHORT_BLOCK_WEIGHT


class _Selection:
    def __init__(self, blocks: list[Block], body: Region) -> None:
        self._blocks, self._body = blocks, body
        self._is_kept = [True] * len(blocks)
        self._weights = [_get_prose_weight(block) for block in blocks]
        is_landmark = [block.tag == "h1" for block in blocks]
        if mains := list(_find_regions(body, lambda region: region.label.keyword == "main")):
            unscaled_weights = self._weights
            self._weights = [weight * _OUTSIDE_MAIN_WEIGHT for weight in unscaled_weights]
            for main in mains:
                is_landmark[main.start] = True
                self._weights[main.start : main.end] = unscaled_weights[main.start : main.end]
        self._landmark_counts = _RegionSums(is_landmark)

    def _remove_region(self, region: Region) -> None:
        count = region.end - region.start
        self._is_kept[region.start : region.end] = [False] * count
        self._weights[region.start : region.end] = [0.0] * count

    def remove_labelled_regions(self, role: Role, min_share: float) -> None:
        """Remove the regions of `role`, except wrappers and labels that hold `min_share` of the page's prose."""
        prose = _RegionSums(self._weights)
        total = prose[self._body]
        min_weight = min_share * total
        if role is Role.HIDDEN:
            hidden_regions = _find_regions(self._body, lambda region: region.label.role is role)
            if total - sum(prose[region] for region in hidden_regions) >= _MIN_VISIBLE_WEIGHT:
                min_weight = inf

        wrappers: list[Region] = []

        def is_candidate(region: Region) -> bool:
            if region.label.role is not role:
                return False
            is_landmark = role is not Role.HIDDEN and self._landmark_counts[region]
            if prose[region] >= (_MIN_WRAPPER_SHARE * total if is_landmark else min_weight):
                wrappers.append(region)
                return False
            return True

        regions = list(_find_regions(self._body, is_candidate))
        label_weights: dict[str, float] = defaultdict(float)
        for region in regions:
            label_weights[region.label.keyword] += prose[region]
        for region in regions:
            # The replies to one long post have the markup of that post.
            is_reply = bool(wrappers) and region.start >= wrappers[0].end and region.has_same_markup(wrappers[0])
            if label_weights[region.label.keyword] < min_weight and not is_reply:
                self._remove_region(region)

    def find_root(self) -> Region:
        """Return the innermost region that holds most of the prose and is not one part of a longer text."""
        prose = _RegionSums(self._weights)
        root = parent = self._body
        while parent.children:
            region = max(parent.children, key=prose.__getitem__)
            if (
                region.tag in _TEXT_TAGS
                or region.end - region.start < 2
                or self._has_text_sibling(region, parent, prose)
            ):
                break
            min_share = _MIN_ARTICLE_SHARE if region.label.role is Role.MAIN else _MIN_ROOT_SHARE
            if prose[region] >= min_share * prose[root]:
                root = region
            parent = region
        return root

    def find_thread(self) -> Region | None:
        """Return the innermost region with all posts, however short, if the longest text is one of several posts.

        The bodies of the posts have one tag and class attribute, though a question and its answers are not siblings.
        """
        prose = _RegionSums(self._weights)
        path = [self._body]
        while path[-1].children and (region := max(path[-1].children, key=prose.__getitem__)).tag not in _TEXT_TAGS:
            path.append(region)
        named_regions = [region for region in path if region.class_name]
        if not any(_POST_CLASS.search(region.class_name) for region in named_regions[-2:]):
            return None
        longest = named_regions[-1]
        posts = [
            post
            for post in _find_regions(self._body, lambda region: region.class_name == longest.class_name)
            if post.tag == longest.tag and prose[post] > 0 and self._has_unlinked_text(post)
        ]
        if len(posts) < 2:
            return None
        start, end = min(post.start for post in posts), max(post.end for post in posts)
        return next(region for region in reversed(path) if region.start <= start and end <= region.end)

    def _has_unlinked_text(self, region: Region) -> bool:
        return any(block.link_share < _MAX_LINK_SHARE for block in self._blocks[region.start : region.end])

    def _has_text_sibling(self, region: Region, parent: Region, prose: _RegionSums) -> bool:
        """Check whether `region` stands among paragraphs, or among sections or posts with the same markup."""
        if region.label.keyword == "main":
            return False
        loose_text_weight = prose[parent] - sum(prose[child] for child in parent.children)
        return loose_text_weight > _SHORT_BLOCK_BYTES or any(
            sibling.tag in _TEXT_TAGS or sibling.has_same_markup(region)
            for sibling in parent.children
            if sibling is not region and prose[sibling] > (0 if sibling.tag == "pre" else _MIN_SIBLING_WEIGHT)
        )

    def remove_link_regions(self, root: Region) -> None:
        """Remove the menus and link lists in `root`, unless `root` is itself an index of links."""
        kept_lengths = [len(block.text) * is_kept for block, is_kept in zip(self._blocks, self._is_kept, strict=True)]
        lengths = _RegionSums(kept_lengths)
        links = _RegionSums(length * block.link_share for block, length in zip(self._blocks, kept_lengths, strict=True))
        prose = _RegionSums(self._weights)
        if links[root] > _MAX_LINK_SHARE * lengths[root] and prose[root] < _MIN_ROOT_PROSE_DENSITY * lengths[root]:
            return
        pending = list(root.children)
        while pending:
            region = pending.pop()
            is_list = region.tag in _LIST_TAGS
            max_share = _MAX_LIST_LINK_SHARE if is_list else _MAX_LINK_SHARE
            if region.tag in _TEXT_TAGS and not is_list:
                continue
            if links[region] <= max_share * lengths[region] or prose[region] > _MIN_PROSE_DENSITY * lengths[region]:
                if not self._blocks[region.start].marker or not is_list:
                    pending += region.children
            elif not (self._is_heading(region) or self._is_announced(region.start)):
                self._remove_region(region)
        for index in range(root.start, root.end):  # Links between the regions, such as buttons.
            block = self._blocks[index]
            if block.link_share > _MAX_LIST_LINK_SHARE and block.tag in _LAYOUT_TAGS and not block.marker:
                self._is_kept[index] &= self._is_announced(index)

    def _is_heading(self, region: Region) -> bool:
        return region.end - region.start == 1 and self._blocks[region.start].tag in HEADING_TAGS

    def _is_announced(self, index: int) -> bool:
        """Check whether the block at `index` follows a sentence that ends in a colon."""
        return index > 0 and self._is_kept[index - 1] and self._blocks[index - 1].text.endswith((":", "："))

    def find_commented_article(self, root: Region) -> Region | None:
        """Return the <article> or <main> with the title before `root`, if `root` is in a section of comments."""
        sections = _find_regions(self._body, lambda region: region.label.role is Role.COMMENTS)
        if not any(section.start <= root.start and root.end <= section.end for section in sections):
            return None
        articles = _find_regions(self._body, lambda region: region.label.role is Role.MAIN and region.end <= root.start)
        return next((article for article in articles if self._landmark_counts[article]), None)

    def find_title_and_lead(self, root: Region) -> list[int]:
        """Return the index of the <h1> shortly before `root` and those of the paragraphs between the two."""
        if any(block.tag == "h1" for block in self._blocks[root.start : root.end]):
            return []
        indexes: list[int] = []
        preceding = [index for index in range(root.start) if self._is_kept[index]]
        for index in reversed(preceding[-_MAX_TITLE_DISTANCE:]):
            block = self._blocks[index]
            if block.tag == "h1" and (
                block.link_share < _MAX_LINK_SHARE or len(block.text.encode()) >= _MIN_LINKED_TITLE_BYTES
            ):
                return [index, *reversed(indexes)]
            is_text = block.tag in _TEXT_TAGS and block.link_share < _MAX_LINK_SHARE
            if is_text or _get_prose_weight(block) > _SHORT_BLOCK_BYTES:
                indexes.append(index)
        return []

    def get_kept_blocks(self, indexes: list[int]) -> list[Block]:
        """Return the kept blocks at `indexes`, without the headings whose whole section was removed."""
        blocks: list[Block] = []
        for index in reversed(indexes):
            block = self._blocks[index]
            if not self._is_kept[index]:
                continue
            if block.tag in HEADING_TAGS and block.tag != "h1" and self._is_kept[index + 1 : index + 2] == [False]:
                next_tag = blocks[-1].tag if blocks else "h1"
                if next_tag in HEADING_TAGS and next_tag <= block.tag:
                    continue
            blocks.append(block)
        return blocks[::-1]
