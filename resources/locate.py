"""Find a home's store. This stays clear of Dagster unless S3 needs it, so that `curate sql` starts fast."""

from curation_platform.config import StoreSettings
from curation_platform.engine.pool import Pool, default_workers, shared_pool
from curation_platform.engine.runtime import Runtime
from curation_platform.engine.tracking import Tracker
from curation_platform.home import Home, Project
from curation_platform.operations.ownership import require_owner
from curation_platform.store.objects import FolderObjects
from curation_platform.store.s3_objects import S3Objects
from curation_platform.store.store import Store


def open_store(home: Home, settings: StoreSettings) -> Store:
    objects = FolderObjects(home.store) if settings.url is None else S3Objects(settings.url, settings.endpoint)
    store, project = Store(objects).open(), home.project()
    require_owner(home, project, store)
    if any(removal.purged for removal in project.removals):
        from curation_platform.operations.purge import record_unrecorded_purges

        record_unrecorded_purges(store)
    return store


def open_runtime(home: Home, project: Project | None = None, pool: Pool | None = None) -> Runtime:
    """With no `pool` it is for looking at results: its workers would have no GPU."""
    project = project or home.started_project()
    pool = pool or shared_pool(project.settings.workers or default_workers(), 0)
    tracker = Tracker(home.mlflow, project.settings.mlflow)
    return Runtime(home, project, open_store(home, project.settings.store), pool, tracker)
