"""Documents that no chain of candidates links cannot affect each other, so each such group is settled apart."""

import numpy as np
import polars as pl
from duckdb import DuckDBPyConnection

# The survivor of any duplicates is the first in this order. Age 0 is the snapshot under test.
SURVIVOR_ORDER = "age desc, words desc, doc_id"


def find_components(db: DuckDBPyConnection, edges: str) -> None:
    """Create `components (rank, component, crowd)` from a query's pairs of ranks.

    A component is named by its best rank, and `crowd` is its size.
    """
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    ranks, ends = np.unique(np.concatenate(list(db.sql(edges).fetchnumpy().values())), return_inverse=True)
    graph = coo_array((np.ones(len(ends) // 2, bool), tuple(ends.reshape(2, -1))), shape=(len(ranks), len(ranks)))
    labels = pl.DataFrame({"rank": ranks.astype(np.int64), "label": connected_components(graph, directed=False)[1]})
    found = labels.select("rank", component=pl.col("rank").min().over("label"), crowd=pl.len().over("label"))
    db.register("components", found)
