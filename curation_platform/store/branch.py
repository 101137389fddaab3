"""A store in which other settings can be tried."""

from curation_platform.store.manifest import Manifest
from curation_platform.store.store import Store


class Branch(Store):
    """Results are stored and reused as ever, but become current only here, and only for as long as this lives."""

    def __init__(self, trunk: Store) -> None:
        super().__init__(trunk.objects)
        self._heads = {(head.asset, head.snapshot): head for head in trunk.heads()}

    def head(self, asset: str, snapshot: str | None = None) -> Manifest | None:
        return self._heads.get((asset, snapshot))

    def heads(self, asset: str | None = None) -> list[Manifest]:
        return [head for head in self._heads.values() if asset in (None, head.asset)]

    def make_current(self, manifest: Manifest) -> None:
        self._heads[manifest.asset, manifest.snapshot] = manifest

    def retire(self, asset: str, snapshot: str | None = None) -> None:
        self._heads.pop((asset, snapshot), None)
