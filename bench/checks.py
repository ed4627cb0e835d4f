"""Checks our answers against plans that take none of the fast paths."""

from collections import Counter

from .client import Statement
from .engines import Search
from .server import Connection
from .workloads import Shape, Workload

SLICE_ROWS = 2000


def find_fault(
    connection: Connection, workload: Workload, search: Search, number: int, answer: list[list[str]]
) -> str | None:
    """What is wrong with `answer`, the rows that the timed statement returned, if anything.

    The answer is compared with every match, scored with no skipping. Since those come from the
    index too, a slice of them is compared in turn with matching and scoring the rows' text.
    """
    condition = f"{search.match} AND {workload.condition(number) or 'true'}"
    boost = " * ln(2 + stars)" if workload.shape is Shape.BOOSTED else ""
    rows = f"SELECT id, {search.score}{boost} AS score, tenant FROM docs"
    ids = set() if workload.is_counting else {int(row[0]) for row in answer}
    start = number * SLICE_ROWS
    in_slice = (
        f"(id BETWEEN {start} AND {start + SLICE_ROWS} OR id = ANY (ARRAY{sorted(ids)}::int[]))"
    )

    def ask(template: str) -> list[tuple[object, ...]]:
        statement = Statement(template, search.arguments).with_literals()
        return connection.execute(statement).fetchall()

    # OFFSET 0 keeps the order and the limit from the scan; IS TRUE keeps the match from the index.
    every_match = f"({rows} WHERE {condition} OFFSET 0) AS matches"
    by_text = ask(f"{rows} WHERE {in_slice} AND ({condition}) IS TRUE ORDER BY id")
    if by_text != ask(f"SELECT * FROM {every_match} WHERE {in_slice} ORDER BY id"):
        return "the index and the rows' text disagree on matches or scores"

    if workload.is_counting:
        by_tenant = ask(f"SELECT tenant::text, count(*) FROM {every_match} GROUP BY tenant")
        expected = Counter({tenant: int(str(count)) for tenant, count in by_tenant})
        if workload.shape is Shape.COUNT:
            is_right = int(answer[0][0]) == expected.total()
        else:
            is_right = {tenant: int(count) for tenant, count in answer} == dict(expected)
        return None if is_right else "the count is not that of the matches"

    best = ask(f"SELECT score FROM {every_match} ORDER BY score DESC LIMIT {workload.limit}")
    scores = {key: score for key, score, _ in by_text}
    if len(ids) < len(answer) or [(scores.get(int(row[0])),) for row in answer] != best:
        return "the rows are not the best matches in order"
    return None
