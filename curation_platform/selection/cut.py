"""Fit a policy to a token budget.

Each document gets a place from 0 to 1: the share of its group's tokens that rank before it. Cutting
all groups at one place gives each source and language the share that it has in the pool.
"""

from duckdb import DuckDBPyConnection

from curation_platform.selection.diversity import with_classes
from curation_platform.selection.policy import Policy
from curation_platform.selection.ranking import rank
from curation_platform.selection.settings import Budget
from curation_platform.selection.shares import share_out
from curation_platform.selection.steps import Steps, tokens_before

# What the cut adds beside the signals, none of which may have such a name.
WORKING_COLUMNS = frozenset(
    """allowed alone barred both_halves_at c central copy depth draw filtered fits goes_first held is_central
    is_added is_floor known length members own_quality peripheral place q reason repeats score selected
    stratum style taken turn turns wanted wanted_by_both""".split()  # noqa: SIM905
)


def select(db: DuckDBPyConnection, policy: Policy, budget: Budget, seed: int) -> None:
    """Create the table `selection (doc_id, score, stratum, repeats, selected, reason, wanted_by_both)`.

    Reads `pool`, with the columns of `ensemble_scores` that the policy needs.
    The last document may run over the budget; none is cut in two.
    """
    scope = "snapshot" if budget.tokens is None else "true"
    steps = Steps(with_classes(db) if {"style", "length"} & policy.mix.balance.keys() else "pool")
    allowed = budget.tokens or f"{steps.value(budget.keep)} * sum(tokens) over (partition by {scope})"
    steps.then(f"*, {allowed} as allowed")
    rank(steps, policy, scope, seed)
    share_out(steps, policy.mix, scope)
    # A language that the plain cut leaves out gets its one document first, and the cut is made again.
    steps.then(f"*, barred is null and {tokens_before(scope, 'place, score desc')} < allowed as fits")
    present = f"select ({scope}, language) from {steps.last} where fits and language is not null"
    steps.then(f"""*, is_floor and ({scope}, language) not in ({present}) as is_added,
        {steps.is_first("fits", f"{scope}, language", "place")} as goes_first""")
    steps.then("* replace (if(is_added, null, barred) as barred, is_added or goes_first as goes_first)")
    order = "not goes_first, if(goes_first and not fits, tokens, 0), place, score desc"
    steps.then(f"*, barred is null and {tokens_before(scope, order)} < allowed as taken")
    group = f"(partition by {scope}, source, language, known)"
    depth = f"sum(tokens * (taken and copy = 0)::int) over {group} / sum(tokens * (copy = 0)::int) over {group}"
    steps.then(f"*, {0 if policy.central_share is None else depth} as depth")
    steps.then(
        """doc_id, any_value(score) as score, count(*) filter (taken) as repeats, bool_or(taken) as selected,
        if(bool_or(taken and not fits and goes_first), 'language_floor', any_value(stratum)) as stratum,
        if(selected, 'selected', coalesce(any_value(barred) filter (copy = 0), 'below_budget_cut')) as reason,
        coalesce(bool_or(taken and both_halves_at < depth), false) as wanted_by_both""",
        "group by doc_id",
    )
    steps.store(db, "selection")
