"""Which results are current, for planning many steps: each head is read, and checked against its inputs, once."""

from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store

Key = tuple[str, str | None]  # asset, snapshot


class Heads:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._heads: dict[Key, Manifest | None] = {}
        self._up_to_date: dict[Key, Manifest | None] = {}

    def of(self, asset: str, snapshot: str | None) -> Manifest | None:
        if (asset, snapshot) not in self._heads:
            self._heads[asset, snapshot] = self._store.head(asset, snapshot)
        return self._heads[asset, snapshot]

    def up_to_date(self, asset: str, snapshot: str | None) -> Manifest | None:
        """The head, if it is pinned or was built on heads that are up to date."""
        if (asset, snapshot) not in self._up_to_date:
            head = self.of(asset, snapshot)
            stale = (
                head is not None
                and not head.pinned
                and any(
                    (found := self.up_to_date(name, part)) is None or found.fingerprint != fingerprint
                    for name, part, fingerprint in head.inputs
                )
            )
            self._up_to_date[asset, snapshot] = None if stale else head
        return self._up_to_date[asset, snapshot]

    def forget(self) -> None:
        """After anything is committed."""
        self._heads.clear()
        self._up_to_date.clear()
