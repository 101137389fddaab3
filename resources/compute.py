import dagster as dg
from pydantic import Field, PrivateAttr

from curation_platform.config import Settings
from curation_platform.engine.pool import WORKERS_A_GPU, Pool, default_workers, shared_pool
from curation_platform.engine.ray_pool import shared_ray_pool
from curation_platform.models.hardware import devices


class ComputeResource(dg.ConfigurableResource[Pool]):
    """The processes that run shard tasks: on this machine, or on the Ray cluster that the home names."""

    workers: int | None = Field(default=None, description="By default the home's setting, or else one a core.")
    _pool: Pool | None = PrivateAttr(None)

    def pool(self, settings: Settings) -> Pool:
        workers = self.workers or settings.workers
        if settings.engine == "ray":
            self._pool = shared_ray_pool(settings.ray.address, workers)
        else:
            gpus = 0 if settings.device == "cpu" else devices().count(settings.device)
            most = default_workers()
            self._pool = shared_pool(workers or min(WORKERS_A_GPU * gpus or most, most), gpus)
        return self._pool

    def teardown_after_execution(self, context: dg.InitResourceContext) -> None:
        if self._pool is not None:
            self._pool.stop()
