from dataclasses import replace
from functools import partial

from curation_platform.engine.stage import Plan, Planned, Step, stage
from curation_platform.lab.findings import LabRun
from curation_platform.lab.scaling import kept, scaling_findings
from curation_platform.proxy.runs import RANDOM_CLEAN, SELECTED
from curation_platform.selection.settings import Budget
from curation_platform.stages.evaluation_data import Draws
from curation_platform.stages.lab.bench import Ground, Lab, least_tokens
from curation_platform.stages.lab.runs import plain_run
from curation_platform.store.manifest import Output

# In quarters of `lab.tokens`. Selected text stops early, so that random runs above it give its multiplier.
_RANDOM_QUARTERS, _SELECTED_QUARTERS = (1, 2, 4, 8, 16), (1, 2, 4)
_SWEEP_QUARTERS, _SWEEP_LADDER = 2, (2, 4, 8)
_SHARES = (0.8, 0.4, 0.2, 0.1, 0.05, 0.025)


@stage(version=1, partitioned=False)
def lab_scaling(plan: Plan) -> Planned:
    """A grid over model size, tokens and selection, the laws that fit it, and a sweep of the kept share."""
    lab = plan.settings.lab
    return partial(_build, ground=Ground.of(plan, max(lab.seeds, lab.grid_seeds)), grid_seeds=lab.grid_seeds)


def _build(step: Step, *, ground: Ground, grid_seeds: int) -> Output:
    lab, asked = Lab(step, ground), ground.recipe.tokens
    grid = lab.draw({RANDOM_CLEAN: asked * _RANDOM_QUARTERS[-1] // 4, SELECTED: asked})
    recipe = lab.recipe(least_tokens(grid, RANDOM_CLEAN) * 4 / _RANDOM_QUARTERS[-1], parts=4)
    quarter, arms = recipe.tokens // 4, {kept(share): share for share in _SHARES}
    sweep = lab.draw(
        dict.fromkeys(arms, _SWEEP_QUARTERS * quarter),
        policies=dict.fromkeys(arms, ground.pool.policy),
        limits={arm: Budget(keep=share) for arm, share in arms.items()},
    )

    def runs(draws: Draws, arm: str, width: int, lengths: tuple[int, ...], seeds: list[int]) -> list[partial[LabRun]]:
        run = partial(plain_run, exam=lab.exam, arm=arm)
        return [
            partial(
                run, recipe=replace(recipe, width=width, tokens=count * quarter), seed=seed, text=draws.texts[arm][seed]
            )
            for count in reversed(lengths)
            for seed in seeds
            if count * quarter <= least_tokens(draws, arm)
        ]

    few, width = ground.seeds[:grid_seeds], recipe.width if recipe.width in ground.widths else ground.widths[1]
    for one in ground.widths:
        own = runs(grid, RANDOM_CLEAN, one, _RANDOM_QUARTERS, few) + runs(grid, SELECTED, one, _SELECTED_QUARTERS, few)
        lab.train(f"training at width {one}", own)
    size = sorted({run.parameters for run in lab.runs})[ground.widths.index(width)]
    tasks = runs(grid, RANDOM_CLEAN, width, _SWEEP_LADDER, ground.seeds[grid_seeds:])
    tasks += (task for arm in arms for task in runs(sweep, arm, width, (_SWEEP_QUARTERS,), ground.seeds))
    lab.train("sweeping the kept share", tasks)
    return lab.output(scaling_findings(lab.runs, list(_SHARES), (size, _SWEEP_QUARTERS * quarter)))
