"""What is searched for, whatever the engine."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, auto

from .corpus import LARGE_TENANTS, MEDIUM_TENANTS, SMALL_TENANTS
from .queries import Queries, Query


class Layout(Enum):
    """A database, with one table `docs` and one search index `ix`."""

    MAIN = "main"
    BTREE = "btree"  # the filter column is only in a btree
    FIELDS = "fields"  # the title is indexed too
    PARTITIONS = "partitions"
    NO_POSITIONS = "no_positions"
    THOUSAND = "thousand"
    TEN_THOUSAND = "ten_thousand"
    TENFOLD = "tenfold"

    def rows(self, passages: int) -> int:
        return {
            Layout.THOUSAND: min(1000, passages),
            Layout.TEN_THOUSAND: min(10_000, passages),
            Layout.TENFOLD: 10 * passages,
        }.get(self, passages)


class Match(Enum):
    ANY = auto()
    ALL = auto()
    PHRASE = auto()
    PREFIX = auto()
    TYPOS = auto()


class Shape(Enum):
    IDS = auto()
    BODIES = auto()
    SNIPPETS = auto()
    HEADLINES = auto()
    BOOSTED = auto()
    COUNT = auto()
    FACETS = auto()
    FLOOR = auto()  # no search: the first rows of a btree


class Client(Enum):
    PLAIN = auto()
    PREPARED = auto()
    NEW_CONNECTION = auto()
    TWO_AT_ONCE = auto()
    TENANT = auto()  # an ordinary role, under a row security policy that stands in for the filter


@dataclass(frozen=True)
class Workload:
    name: str
    title: str
    queries: Callable[[Queries], list[Query]] = Queries.short
    match: Match = Match.ANY
    shape: Shape = Shape.IDS
    limit: int = 10
    # Each query filters on `tenant_span` tenants in a row, starting from another one of these.
    tenants: range | None = None
    tenant_span: int = 1
    parameters: bool = False
    layout: Layout = Layout.MAIN
    client: Client = Client.PLAIN
    # Compared with another of our own workloads, not with the peers.
    ours_only: bool = False

    @property
    def is_counting(self) -> bool:
        return self.shape in (Shape.COUNT, Shape.FACETS)

    def tenant(self, query_number: int) -> int | None:
        return self.tenants[query_number % len(self.tenants)] if self.tenants else None

    def condition(self, query_number: int) -> str | None:
        tenant = self.tenant(query_number)
        if tenant is None:
            return None
        if self.tenant_span == 1:
            return f"tenant = {tenant}"
        return f"tenant BETWEEN {tenant} AND {tenant + self.tenant_span - 1}"


_SHARES = {"10": LARGE_TENANTS, "1": MEDIUM_TENANTS, "0.1": SMALL_TENANTS}

SHORT = Workload("short", "top 10, 2 to 7 words (short)")

CORE = [
    Workload("questions", "top 10, real questions", Queries.questions),
    SHORT,
    Workload("long", "top 10, 15 to 40 words", Queries.long),
    Workload("top-1000", "top 1000, short", limit=1000),
    *(
        Workload(f"filter-{share}", f"short, filter keeps {share}%", tenants=tenants)
        for share, tenants in _SHARES.items()
    ),
    Workload("all", "all of 2 or 3 words", Queries.keywords, Match.ALL),
    Workload("phrase", "phrase of 2 or 3 words", Queries.phrases, Match.PHRASE),
    Workload("count", "count, short", shape=Shape.COUNT),
    Workload("boosted", "top 10 by score × ln(2 + stars)", shape=Shape.BOOSTED),
]

FURTHER = [
    Workload("common", "one very common word", Queries.common_words),
    Workload("free-phrase", "phrase, stop words allowed", Queries.free_phrases, Match.PHRASE),
    Workload("range", "short, range filter keeps 10%", tenants=range(200), tenant_span=100),
    Workload("keystrokes", "search as you type", Queries.keystrokes, Match.PREFIX),
    Workload("typos", "short, up to 2 typos a word", Queries.typos, Match.TYPOS),
    Workload("facets", "count by tenant, short", shape=Shape.FACETS),
    Workload("fields", "short, title and body weighted", layout=Layout.FIELDS),
    Workload("partitions", "short, 8 partitions", layout=Layout.PARTITIONS),
    Workload("prepared", "short, prepared statement", client=Client.PREPARED),
    Workload("connection", "short, first on a new connection", client=Client.NEW_CONNECTION),
    Workload("two-clients", "short, two clients at once", client=Client.TWO_AT_ONCE),
    Workload("snippets", "short, with snippets", shape=Shape.SNIPPETS),
]

OURS_ONLY = [
    Workload("bodies", "short, with whole texts", shape=Shape.BODIES, ours_only=True),
    Workload("headlines", "short, with ts_headline", shape=Shape.HEADLINES, ours_only=True),
    Workload("parameters", "short, k1 and b in the query", parameters=True, ours_only=True),
    *(
        Workload(
            f"btree-{share}",
            f"short, btree filter keeps {share}%",
            tenants=tenants,
            layout=Layout.BTREE,
            ours_only=True,
        )
        for share, tenants in _SHARES.items()
    ),
    Workload(
        "row-security",
        "short, row security keeps 1%",
        tenants=MEDIUM_TENANTS,
        client=Client.TENANT,
        ours_only=True,
    ),
    Workload("floor-10", "no search: 10 rows of a btree", shape=Shape.FLOOR, ours_only=True),
    Workload(
        "floor-1000",
        "no search: 1000 rows of a btree",
        shape=Shape.FLOOR,
        limit=1000,
        ours_only=True,
    ),
]

WORKLOADS = [*CORE, *FURTHER, *OURS_ONLY]
