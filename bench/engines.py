"""Each engine's SQL: how it indexes, and how it spells a workload."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from .queries import Query
from .workloads import Client, Layout, Match, Shape, Workload

HEADLINE = "ts_headline('english', body, plainto_tsquery('english', {0}), 'MaxWords=30')"
SMALL_LAYOUTS = (Layout.THOUSAND, Layout.TEN_THOUSAND)


@dataclass(frozen=True)
class Search:
    """The parts of a statement. In each, `{0}`, `{1}` and so on stand for the arguments."""

    arguments: tuple[str, ...]
    match: str
    score: str
    snippet: str = HEADLINE
    # For an engine that is fast only when sorted by a distance.
    distance: str | None = None


class Engine(ABC):
    name: ClassVar[str]
    extension: ClassVar[str | None] = None
    needs_preloading: ClassVar[bool] = False
    has_filter_columns: ClassVar[bool] = False
    # The statements that build `ix`, for each layout that the engine is measured on.
    builds: ClassVar[dict[Layout, str]]
    drop: ClassVar[str] = "DROP INDEX IF EXISTS ix"

    @abstractmethod
    def search(self, workload: Workload, query: Query) -> Search | None:
        """None if the engine has no such search."""

    @abstractmethod
    def fast_plan(self, workload: Workload) -> str:
        """A regular expression that EXPLAIN's output has when the engine is on its fast path."""

    def needs_btree(self, layout: Layout) -> bool:
        return layout is Layout.BTREE or not self.has_filter_columns

    def statement(self, workload: Workload, search: Search, condition: str | None) -> str:
        if workload.client is Client.TENANT:
            condition = None
        rows = f"FROM docs WHERE {search.match}" + (f" AND {condition}" if condition else "")
        limit = f"LIMIT {workload.limit}"
        top = f"{rows} ORDER BY {search.distance or search.score + ' DESC'} {limit}"
        return {
            Shape.IDS: f"SELECT id {top}",
            Shape.BODIES: f"SELECT id, body {top}",
            Shape.SNIPPETS: f"SELECT id, {search.snippet} {top}",
            Shape.HEADLINES: f"SELECT id, {HEADLINE} {top}",
            Shape.BOOSTED: f"{self.boosted(search, rows)} {limit}",
            Shape.COUNT: f"SELECT count(*) {rows}",
            Shape.FACETS: f"SELECT tenant, count(*) {rows} GROUP BY tenant",
            Shape.FLOOR: f"SELECT id, stars FROM docs ORDER BY id {limit}",
        }[workload.shape]

    def boosted(self, search: Search, rows: str) -> str:
        return f"SELECT id {rows} ORDER BY {search.score} * ln(2 + stars) DESC"


class Bm25(Engine):
    name = extension = "bm25"
    has_filter_columns = True
    builds: ClassVar = {
        layout: f"CREATE INDEX ix ON docs USING bm25 {definition}"
        for layout, definition in {
            **dict.fromkeys(Layout, "(body, tenant, stars)"),
            Layout.BTREE: "(body)",
            Layout.FIELDS: "(title, body, tenant, stars) WITH (weights = '3, 1')",
            Layout.NO_POSITIONS: "(body) WITH (positions = false)",
        }.items()
    }

    def search(self, workload: Workload, query: Query) -> Search:
        doc = "(title, body)" if workload.layout is Layout.FIELDS else "body"
        value = {
            Match.ANY: "{0}",
            Match.ALL: "bm25_all({0})",
            Match.PHRASE: "bm25_phrase({0})",
            Match.PREFIX: "bm25_prefix({0})",
            Match.TYPOS: "bm25_any({0}, typos => 2)",
        }[workload.match]
        # The defaults, spelled out: other values would change the search as well as the statement.
        parameters = ", k1 => 1.2, b => 0.75" if workload.parameters else ""
        score = f"bm25_score({doc}, {value}{parameters})"
        return Search((query.text,), f"{doc} @@@ {value}", score, f"bm25_snippet(body, {value})")

    def fast_plan(self, workload: Workload) -> str:
        if workload.shape is Shape.FLOOR:
            return "Index Scan using docs_pkey"
        return "BM25 Count" if workload.is_counting else "BM25 Ranked"


class PgTextsearch(Engine):
    name = extension = "pg_textsearch"
    needs_preloading = True
    _INDEX = "CREATE INDEX ix ON docs USING bm25 (body) WITH (text_config = 'english')"
    builds: ClassVar = {
        **dict.fromkeys(
            (Layout.MAIN, Layout.TENFOLD, *SMALL_LAYOUTS),
            f"{_INDEX}; SELECT bm25_force_merge('ix')",
        ),
        Layout.PARTITIONS: _INDEX,
    }

    def search(self, workload: Workload, query: Query) -> Search | None:
        if workload.match is not Match.ANY or workload.shape not in (Shape.IDS, Shape.SNIPPETS):
            return None
        distance = "body <@> to_bm25query({0}, 'ix')"
        return Search((query.text,), "true", f"-({distance})", distance=distance)

    def fast_plan(self, workload: Workload) -> str:
        return "Order By: "


class PgSearch(Engine):
    name = extension = "pg_search"
    needs_preloading = True
    has_filter_columns = True
    _INDEX = (
        "CREATE INDEX ix ON docs USING bm25 (id, {}, tenant, stars)"
        " WITH (key_field = 'id', target_segment_count = 1)"
    )
    _ENGLISH = "::pdb.simple('stemmer=english', 'stopwords_language=english')"
    builds: ClassVar = {
        **dict.fromkeys(
            (Layout.MAIN, Layout.PARTITIONS, *SMALL_LAYOUTS), _INDEX.format(f"(body{_ENGLISH})")
        ),
        Layout.FIELDS: _INDEX.format(f"(title{_ENGLISH}), (body{_ENGLISH})"),
    }

    def search(self, workload: Workload, query: Query) -> Search:
        arguments: tuple[str, ...] = (" ".join(query.keywords),)
        if workload.layout is Layout.FIELDS:
            match = "(title ||| {0}::pdb.boost(3) OR body ||| {0})"
        elif workload.match is Match.PREFIX:
            *finished, last = query.keywords
            arguments = (last, " ".join(finished))
            match = "body === {0}::pdb.fuzzy(0, t)" + (" AND body &&& {1}" if finished else "")
        elif workload.match is Match.PHRASE:
            # Its own stop words leave gaps in the positions, on both sides alike.
            arguments, match = (query.text,), "body ### {0}"
        else:
            match = {
                Match.ANY: "body ||| {0}",
                Match.ALL: "body &&& {0}",
                Match.TYPOS: "body ||| {0}::pdb.fuzzy(2, f, t)",
            }[workload.match]
        return Search(arguments, match, "pdb.score(id)", "pdb.snippet(body)")

    def boosted(self, search: Search, rows: str) -> str:
        matches = f"SELECT id, stars, {search.score} AS score {rows} OFFSET 0"
        return f"SELECT id FROM ({matches}) AS matches ORDER BY score * ln(2 + stars) DESC"

    def fast_plan(self, workload: Workload) -> str:
        if workload.is_counting:
            return "ParadeDB Aggregate Scan"
        return "ColumnarExecState" if workload.shape is Shape.BOOSTED else "TopKScanExecState"


class PgFts(Engine):
    name = extension = "pg_fts"
    _DOC = "to_ftsdoc('english', body)"
    builds: ClassVar = dict.fromkeys(
        (Layout.MAIN, *SMALL_LAYOUTS),
        f"CREATE INDEX ix ON docs USING fts ({_DOC}) WITH (positions = on); SELECT fts_merge('ix')",
    )

    def search(self, workload: Workload, query: Query) -> Search | None:
        if workload.shape is Shape.BOOSTED:
            return None
        text = {
            Match.ANY: " | ".join(query.keywords),
            Match.ALL: " & ".join(query.keywords),
            Match.PHRASE: f'"{query.text}"',
            Match.PREFIX: " & ".join(query.keywords) + "*",
            Match.TYPOS: " | ".join(f"{word}~2" for word in query.keywords),
        }[workload.match]
        value = "to_ftsquery('english', {0})"
        distance = f"{self._DOC} <=> {value}"
        snippet = f"fts_snippet(body, {value}, max_tokens => 30)"
        return Search((text,), f"{self._DOC} @@@ {value}", f"-({distance})", snippet, distance)

    def fast_plan(self, workload: Workload) -> str:
        return {Shape.COUNT: "FtsCount", Shape.FACETS: " ix "}.get(workload.shape, "Order By: ")


class Gin(Engine):
    name = "gin"
    builds: ClassVar = dict.fromkeys(
        (Layout.MAIN, *SMALL_LAYOUTS),
        "ALTER TABLE docs ADD words tsvector"
        " GENERATED ALWAYS AS (to_tsvector('english', body)) STORED;"
        " CREATE INDEX ix ON docs USING gin (words)",
    )
    drop = "ALTER TABLE docs DROP COLUMN IF EXISTS words"

    def search(self, workload: Workload, query: Query) -> Search | None:
        if workload.match is Match.TYPOS:
            return None
        text = {
            Match.ANY: " | ".join(query.keywords),
            Match.ALL: " & ".join(query.keywords),
            Match.PHRASE: " <-> ".join(query.text.split()),
            Match.PREFIX: " & ".join(query.keywords) + ":*",
        }[workload.match]
        value = "to_tsquery('english', {0})"
        snippet = f"ts_headline('english', body, {value}, 'MaxWords=30')"
        return Search((text,), f"words @@ {value}", f"ts_rank(words, {value})", snippet)

    def fast_plan(self, workload: Workload) -> str:
        return "Bitmap Index Scan on ix"


OURS = Bm25()
ENGINES = {engine.name: engine for engine in (OURS, PgTextsearch(), PgSearch(), PgFts(), Gin())}
