"""A query that is built a step at a time, with every value as a parameter."""

from typing import Any

from duckdb import DuckDBPyConnection


class Steps:
    """Each step selects from the one before it, which its subqueries can read as `last`."""

    def __init__(self, source: str) -> None:
        self.last, self._steps = source, list[str]()
        self._values: dict[str, Any] = {}

    def value(self, value: Any) -> str:
        name = f"v{len(self._values)}"
        self._values[name] = value
        return f"${name}"

    def lookup(self, column: str, values: dict[str, float], otherwise: str) -> str:
        keys, numbers = self.value(list(values)), self.value(list(values.values()))
        return f"coalesce(map({keys}::varchar[], {numbers}::double[])[{column}::varchar], {otherwise})"

    def then(self, columns: str, rest: str = "") -> None:
        self._steps.append(f"step{len(self._steps)} as (select {columns} from {self.last} {rest})")
        self.last = f"step{len(self._steps) - 1}"

    def is_first(self, where: str, group: str, order: str) -> str:
        """Whether a document leads its group, among those rows. Unlike a window, this sorts nothing."""
        firsts = f"select arg_min(doc_id, ({order}, draw, doc_id)) from {self.last} where {where} group by {group}"
        return f"(copy = 0 and doc_id in ({firsts}))"

    def store(self, db: DuckDBPyConnection, table: str) -> None:
        query = f"with {', '.join(self._steps)} from {self.last}"
        db.execute(f"create or replace temp table {table} as {query}", self._values)


def quoted(column: str) -> str:
    return '"' + column.replace('"', '""') + '"'


def tokens_before(group: str, order: str) -> str:
    """The tokens of the group's documents that come before this one. Barred documents come last.

    The draw has 53 bits, so it breaks every tie.
    """
    ranked = f"order by barred is not null, {order}, draw rows unbounded preceding"
    return f"(sum(tokens) over (partition by {group} {ranked}) - tokens)"


def place_in(group: str, order: str, point: str = "draw") -> str:
    """From 0 to 1: the place of a point within the document. A random point is fair to a group of one or two."""
    return f"({tokens_before(group, order)} + tokens * {point}) / greatest(sum(tokens) over (partition by {group}), 1)"
