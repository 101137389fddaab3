"""Share the budget out. Each rule moves documents' places, and one cut at the end then obeys them all."""

from curation_platform.selection.settings import Mix
from curation_platform.selection.steps import Steps, tokens_before

_FITTING_ROUNDS = 6  # Quotas on two dimensions disturb each other, less with each round.
_LANGUAGE_FLOOR_SHARE = 0.001


def share_out(steps: Steps, mix: Mix, scope: str) -> None:
    """Reads `allowed`, the scope's budget. Adds `copy` and `is_floor`, and leaves one row for each copy."""
    unwanted = [
        f"{steps.lookup(group, own, '1')} = 0" for group, own in (*mix.weights.items(), *mix.quotas.items())
    ] + [f"{steps.lookup(group, own, '0')} = 0" for group, own in mix.quotas.items() if sum(own.values()) > 1 - 1e-9]
    if unwanted:
        steps.then(f"* replace (coalesce(barred, if({' or '.join(unwanted)}, 'no_share', null)) as barred)")
    weight = " * ".join(steps.lookup(group, own, "1") for group, own in mix.weights.items() if group != "topic") or "1"
    # A second copy comes after every first one of its group.
    steps.then(f"* replace ((copy + place) / {weight} as place)", f", range({mix.max_repeats}) copies(copy)")
    if mix.host_cap:
        # Hosts spend their allowance in the order that the quotas give, and the quotas are then fitted again.
        _fit_quotas(steps, mix, scope)
        cap = f"{steps.value(mix.host_cap)} * allowed"
        for size in ("tokens", f"{tokens_before(f'{scope}, host', 'place')} + tokens"):
            over = f"host is not null and {size} > {cap}"
            steps.then(f"* replace (coalesce(barred, if({over}, 'over_host_cap', null)) as barred)")
    _fit_quotas(steps, mix, scope)
    _keep_languages(steps, scope)


def _fit_quotas(steps: Steps, mix: Mix, scope: str) -> None:
    balanced = {dimension: value for dimension, value in mix.balance.items() if dimension not in mix.quotas}
    for _ in range(_FITTING_ROUNDS if len(balanced) + len(mix.quotas) > 1 else 1):
        for dimension, evenness in balanced.items():
            # Text with no host, or no topic, is not one of them: it keeps its share of the pool.
            steps.then(f"""*, sum(tokens) over (partition by {scope}, {dimension}) as held,
                count(*) over (partition by {scope}, {dimension}) as members""")
            steps.then(f"*, if({dimension} is null, 0, held ** {steps.value(1 - evenness)}) as wanted")
            share = f"""if({dimension} is null, held, wanted / sum(wanted / members) over (partition by {scope})
                * sum(tokens) filter ({dimension} is not null) over (partition by {scope}))"""
            steps.then(f"* exclude (held, members, wanted) replace ({_filling(scope, dimension, share)} as place)")
        for group, own in mix.quotas.items():
            named = f"if({steps.lookup(group, own, 'null')} is not null, {group}, null)"
            share = steps.lookup(group, own, steps.value(max(0.0, 1 - sum(own.values()))))
            steps.then(f"* replace ({_filling(scope, named, share)} as place)")


def _filling(scope: str, member_of: str, share: str) -> str:
    """Places at which each class fills at the pace of its share."""
    return f"({tokens_before(f'{scope}, {member_of}', 'place')} + tokens * draw) / nullif({share}, 0)"


def _keep_languages(steps: Steps, scope: str) -> None:
    """Marks one document of each language: its best, of those short enough to cost the others little."""
    eligible = "coalesce(barred, '') in ('', 'outside_loss_band', 'below_vote') and copy = 0 and language is not null"
    order = f"barred is not null, greatest(tokens, {_LANGUAGE_FLOOR_SHARE} * allowed), place"
    steps.then(f"*, {steps.is_first(eligible, f'{scope}, language', order)} as is_floor")
