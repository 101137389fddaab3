"""A policy's order within each group of documents."""

from curation_platform.selection.policy import Policy
from curation_platform.selection.steps import Steps, place_in, quoted


def rank(steps: Steps, policy: Policy, scope: str, seed: int) -> None:
    """Adds `draw`, `score`, `barred`, `stratum`, `both_halves_at`, and `place`: the share of its group's tokens that
    rank before the document. A group is a source and language, and its known and unknown hosts apart.
    """
    value, by_host = steps.value, policy.central_share is not None
    steps.then(f"*, (md5_number_lower({value(f'{seed}/')} || doc_id) + 1) / (2.0 ** 64 + 4096) as draw")
    # A missing signal counts as the median.
    terms = [f"{value(weight)} * coalesce({quoted(name)}, 50)" for name, weight in policy.weights.items()]
    total = 100 * sum(map(abs, policy.weights.values())) or 1
    steps.then(f"""*, {"centrality is not null" if by_host else "false"} as known,
        {_filtered(steps, policy)} as filtered,
        ({" + ".join(terms) or 0})::double / {value(total)} - {value(policy.temperature)} * ln(-ln(draw)) as score""")
    steps.then(f"""*, case when contaminated then 'contaminated'
        when {by_host and policy.unknown_hosts == "drop"} and not known then 'unknown_host'
        when {not policy.reverse} then filtered end as barred""")
    group = f"{scope}, source, language, known"
    if policy.central_share is None:
        steps.then("*, -score as turn, 'ranked' as stratum, null::double as both_halves_at")
    else:
        _halves(steps, policy, policy.central_share, scope, group)
    if reserved := {name: share for name, share in policy.reserved.items() if share}:
        _reserve(steps, reserved, group)
    steps.then(f"*, {place_in(group, 'filtered is null, turn desc, -draw' if policy.reverse else 'turn')} as place")
    if topics := policy.mix.weights.get("topic"):
        # Within the group, so that weighing topics moves no tokens between languages.
        weighed = f"place / nullif({steps.lookup('topic', topics, '1')}, 0)"
        steps.then(f"* replace ({place_in(group, weighed)} as place)")


def _filtered(steps: Steps, policy: Policy) -> str:
    low, high = policy.loss_band
    outside = [f"loss <= {steps.value(low)}"] if low else []
    outside += [f"loss > {steps.value(high)}"] if high < 100 else []
    return f"""case when {" or ".join(outside) or "false"} then 'outside_loss_band'
                    when vote < {steps.value(policy.min_vote)} then 'below_vote' end"""


def _reserve(steps: Steps, reserved: dict[str, float], group: str) -> None:
    """Each signal goes down its own ranking at the pace of its share, and the policy's own at the pace of the rest."""
    rest = max(0.0, 1 - sum(reserved.values()))
    paces = [("turn", rest), *((f"{quoted(name)} desc nulls last", share) for name, share in reserved.items())]
    turns = (
        f"coalesce({place_in(group, order, '0.5')} / nullif({steps.value(pace)}, 0), 'inf')" for order, pace in paces
    )
    steps.then(f"*, [{', '.join(turns)}] as turns")
    strata = f"list_prepend(stratum, {steps.value([f'top_{name}' for name in reserved])}::varchar[])"
    steps.then(f"* exclude (turns) replace (list_min(turns) as turn, {strata}[list_grade_up(turns)[1]] as stratum)")


def _halves(steps: Steps, policy: Policy, central_share: float, scope: str, group: str) -> None:
    """WebGraphMix: the central half takes the highest c·q or c + q, and the peripheral the lowest c/q or c − q."""
    if policy.normalise == "rank":
        steps.then(f"*, centrality / 100 as c, cume_dist() over (partition by {group} order by score) as q")
        up, down = ("c * q", "c / q") if policy.combine == "multiply" else ("c + q", "c - q")
    else:
        is_quality = list(policy.weights) == ["quality"] and policy.weights["quality"] > 0 and not policy.temperature
        quality = (
            f"coalesce(quality_value, min(quality_value) over (partition by {scope}), 0)" if is_quality else "score"
        )
        steps.then(f"*, {quality} as own_quality")
        steps.then(f"""*, centrality_value - max(centrality_value) over (partition by {scope}) as c,
            own_quality - max(own_quality) over (partition by {scope}) as q""")
        # Products of exp(s − max s) are compared by their exponents, which cannot underflow.
        up, down = ("c + q", "c - q") if policy.combine == "multiply" else ("exp(c) + exp(q)", "exp(c) - exp(q)")
    # Where hosts tie and no score parts them, the halves start from opposite ends of the seeded order.
    up, down = f"{up} desc, score desc", f"{down}, score desc, -draw"
    share, rest = (f"nullif({steps.value(part)}, 0)" for part in (central_share, 1 - central_share))
    depth = f"allowed / sum(tokens) filter (barred is distinct from 'unknown_host') over (partition by {scope})"
    # The central half fills first, and the peripheral one from what it leaves.
    steps.then(f"""*, {place_in(group, up, "0")} / {share} as central, {place_in(group, down, "0")} / {rest} as alone,
        coalesce({place_in(group, up)} / {share} < {depth}, false) as is_central""")
    steps.then(f"*, if(is_central, null, {place_in(group, f'is_central, {down}', '0')} / {rest}) as peripheral")
    steps.then("""*, if(known, least(central, peripheral), -score) as turn,
        if(known and central + alone is not null, greatest(central, alone), null) as both_halves_at,
        case when not known then 'unknown_host' when peripheral = turn then 'peripheral' else 'central' end as stratum
        """)
