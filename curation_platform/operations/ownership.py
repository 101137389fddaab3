"""A store on S3 outlives its home, and serves one at a time: each would undo the other's snapshots and removals."""

from curation_platform.errors import CurationError
from curation_platform.home import HOME_FILE, Home, Project
from curation_platform.store.store import Store

_OWNER = "owner"


def claim(home: Home, project: Project, store: Store) -> None:
    """Make the store this home's, and leave in it what another home would need to take it over."""
    if project.settings.store.url:
        store.objects.put(_OWNER, home.identity())
        store.objects.put(HOME_FILE, project.model_dump_json(indent=2).encode())


def require_owner(home: Home, project: Project, store: Store) -> None:
    """A home that has not run yet may take any store."""
    url = project.settings.store.url
    if url and project.latest and store.objects.get(_OWNER) not in (None, home.identity()):
        raise CurationError(
            f"another home has taken over {url}; to take it back, run with that store.url and a new --home"
        )
