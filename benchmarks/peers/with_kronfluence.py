"""The peer's half of `scores.influence`."""

from pathlib import Path

import numpy as np
import torch
from harness import timed
from kronfluence import Analyzer, FactorArguments, ScoreArguments, Task, prepare_model
from plain_loss import fastest

from curation_platform.models.loss import batch_losses
from curation_platform.models.recipe import Recipe
from curation_platform.models.small_model import LanguageModel


class SummedLoss(Task):
    def __init__(self, layers: list[str]) -> None:
        self._layers = layers

    def compute_train_loss(self, batch, model, sample=False):
        return batch_losses(model, batch).sum()

    def compute_measurement(self, batch, model):
        return batch_losses(model, batch).sum()

    def get_influence_tracked_modules(self):
        return self._layers


def loss_and_influence(folder: str, recipe: dict, precision: str) -> dict:
    """The targets' gradients are summed first, which is its fastest way."""
    model = LanguageModel.from_bytes(Path(folder, "model.safetensors").read_bytes(), Recipe(**recipe), "cpu")
    rows = {name: torch.from_numpy(part).long() for name, part in np.load(Path(folder, "rows.npz")).items()}
    task, amp = SummedLoss(list(model.linear_layers())), torch.bfloat16 if precision == "bf16" else None

    @torch.inference_mode()
    def losses(scored: torch.Tensor, size: int) -> None:
        for batch in scored.split(size):
            batch_losses(model, batch)

    def influences(size: int) -> list[float]:
        analyzer = Analyzer("a", prepare_model(model, task), task, cpu=True, output_dir=folder, disable_tqdm=True)
        factors = FactorArguments(use_empirical_fisher=True, amp_dtype=amp)
        analyzer.fit_all_factors("f", list(rows["fitted"]), size, factor_args=factors)
        scores = ScoreArguments(damping_factor=None, aggregate_query_gradients=True, amp_dtype=amp)
        sets = list(rows["target"]), list(rows["scored"])
        analyzer.compute_pairwise_scores("s", "f", *sets, size, size, score_args=scores)
        return analyzer.load_pairwise_scores("s")["all_modules"][0].tolist()

    size = fastest(lambda size: losses(rows["scored"][:64], size), (4, 8, 16))
    _, loss_seconds = timed(lambda: losses(rows["scored"], size))
    scores, seconds = timed(lambda: influences(size))
    return {"scores": scores, "seconds": loss_seconds + seconds}
