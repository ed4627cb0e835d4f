"""Random queries give the same rows and the same bits under every plan."""

import collections

import psycopg
import pytest
from harness.searching import EAGER_WORKERS, NO_INDEXES, Posts

QUERIES = 120
SETTINGS = [
    {},
    {"enable_seqscan": "off"},
    {"enable_seqscan": "off", "enable_sort": "off", "work_mem": "64kB"},
    {"enable_hashjoin": "off", "enable_mergejoin": "off", "enable_material": "off"},
    {"enable_nestloop": "off", "enable_hashagg": "off", "enable_incremental_sort": "off"},
    {"random_page_cost": 1, "enable_bitmapscan": "off", "enable_partitionwise_join": "on"},
    {"enable_partitionwise_aggregate": "on", **EAGER_WORKERS},
    {"enable_indexscan": "off", **EAGER_WORKERS},
]
PARTITIONS = """PARTITION BY RANGE (id);
    CREATE TABLE early PARTITION OF posts FOR VALUES FROM (0) TO (300);
    CREATE TABLE unused PARTITION OF posts FOR VALUES FROM (9000) TO (9999);
    CREATE TABLE later (stars int, tenant int, body text, title varchar, id int NOT NULL);
    ALTER TABLE posts ATTACH PARTITION later FOR VALUES FROM (300) TO (9000)"""
LAYOUTS = {
    "filter columns": ("(title, body, tenant, stars)", ""),
    "btrees": ("(title, body) WITH (positions = false, weights = '2, 1')", ""),
    "partitions": ("(title, body, tenant)", PARTITIONS),
}


class Generator:
    """Makes queries whose rows are in one order under any plan. `$1` is a text, `$2` a tenant."""

    def __init__(self, rng, text):
        self.rng, self.text = rng, text

    def pick(self, *makers):
        chosen = self.rng.choice(makers)
        return chosen() if callable(chosen) else chosen

    def search(self):
        words, word = self.text.query(), self.text.words(1)
        document = self.pick("body", "body", "title", "(title, body)", "(body, title)", "posts")
        query = self.pick(
            *[f"'{words}'", "$1"] * 4,
            f"(SELECT '{words}')" if "," not in document else "$1",
            "NULL::text",
            "bm25_all($1)",
            "bm25_using($1, 'posts_search')",
            f"bm25_phrase('{word} {self.text.vocabulary[0]}', 2)",
            f"bm25_prefix('{word[:3]}')",
            f"bm25_any('{words}', typos => 1)",
            f"bm25_not('{word}')",
            f"bm25_parse('{words} -{word}')",
        )
        return document, query

    def score(self, search):
        extra = self.pick("", "", "", ", 0", ", 2, 0.3", ", variant => 'bm25l'", ", $2, 1")
        return f"bm25_score({search[0]}, {search[1]}{extra})"

    def key(self, search):
        score, other = self.score(search), self.score(self.search())
        return self.pick(
            *[(score, "DESC")] * 5,
            (f"{search[0]} <@> {search[1]}", "ASC"),
            (f"-{score}", "ASC"),
            (score, "ASC"),
            (f"{score} + 0.5 * {other}", "DESC"),
            (f"greatest({score}, {other} * ($2 - 10))", "DESC"),
            (f"{score} * ln(2 + stars)", self.pick("DESC", "DESC NULLS LAST")),
            (f"(stars - 15)::real * {score}", "DESC"),
            (f"{score} + stars % 3", "DESC"),
        )

    def match(self, search=None):
        return "{} @@@ {}".format(*search or self.search())

    def filter(self):
        number = self.rng.randrange(50)
        return self.pick(
            "tenant = $2",
            f"tenant < {number}",
            f"tenant IN ({number}, 3, 4) AND stars > 10",
            f"(tenant = {number} OR stars = 4)",
            "stars IS NULL",
            f"id BETWEEN {number * 20} AND {number * 25}",
            "id % 3 = 1",
            "$2 > 5",
        )

    def where(self, search):
        match = self.match(search)
        core = self.pick(
            *[match] * 6,
            "true",
            f"NOT {match}",
            f"{self.score(search)} {self.pick('> 1', '>= 0', '< 2', '> $2 / 10.0')}",
            f"{search[0]} @@@ {self.pick('ANY', 'ALL')} (ARRAY[$1, '{self.text.words(1)}'])"
            if "," not in search[0]
            else match,
            lambda: f"{match} AND {self.match()}",
            lambda: f"({match} OR {self.match()})",
            lambda: f"({match} OR {self.filter()})",
        )
        return " AND ".join([core, *(self.filter() for _ in range(self.pick(0, 0, 1, 1, 2)))])

    def statement(self):
        search = self.search()
        (key, direction), where = self.key(search), self.where(search)
        limit = self.pick("LIMIT 1", "LIMIT 10", "LIMIT 7 OFFSET 40", "LIMIT $2", "LIMIT 400", "")
        top = f"SELECT id, {key} AS s FROM posts WHERE {where} ORDER BY s {direction}, id {limit}"
        joined = f"posts {self.pick('', 'LEFT', 'RIGHT', 'FULL')} JOIN tenants ON tenant = number"
        return self.pick(
            top,
            top,
            f"{top} FOR SHARE",
            f"SELECT {key} AS s FROM posts WHERE {where} ORDER BY s {direction} {limit}",
            f"SELECT id, {key} FROM posts WHERE {where} ORDER BY id {limit}",
            f"SELECT count(*) FROM posts WHERE {where}",
            f"SELECT tenant, count(*) FROM posts WHERE {where} GROUP BY 1 ORDER BY 1",
            f"SELECT stars, count(*) FROM posts WHERE {where} GROUP BY 1 HAVING count(*) > 2"
            " ORDER BY 1",
            f"SELECT tenant, max({key}), min({key}) FROM {joined} WHERE {where} GROUP BY 1"
            " ORDER BY 1",
            f"SELECT id, number, {key} AS s FROM {joined} WHERE {where}"
            f" ORDER BY s {direction}, 1, 2 {limit}",
            f"SELECT id, rank() OVER (ORDER BY {key}), max({key}) OVER (PARTITION BY tenant)"
            f" FROM posts WHERE {where} ORDER BY id",
            f"WITH best AS MATERIALIZED ({top}) SELECT * FROM best ORDER BY id",
            f"({top}) UNION ALL (SELECT id, 0 FROM posts WHERE {self.match()}) ORDER BY 1, 2",
            f"SELECT number, best.* FROM tenants, LATERAL ({top.replace('$1', 'words')}) best"
            " WHERE number < 3 ORDER BY 1, 2",
            f"SELECT number, id, {key.replace('$1', 'words')} FROM tenants JOIN posts"
            f" ON {search[0]} @@@ words WHERE number < 3 AND {self.filter()} ORDER BY 1, 2",
            f"SELECT number FROM tenants WHERE {self.pick('', 'NOT')} EXISTS"
            f" (SELECT FROM posts WHERE tenant = number AND {where}) ORDER BY 1",
        )


def age(db, posts, text):
    """Leaves rows in segments and in the log, dead ones, and pages both visible to all and not."""
    posts.add_texts([(None, None), ("", ""), (text.words(2), None)] * 3)
    posts.add(300)
    db.execute("DELETE FROM posts WHERE id % 11 = 0")
    db.execute("UPDATE posts SET stars = NULL WHERE id % 23 = 0")
    db.execute("VACUUM ANALYZE posts")
    db.execute("DELETE FROM posts WHERE id BETWEEN 100 AND 130")
    db.execute("UPDATE posts SET body = title WHERE id BETWEEN 700 AND 720")
    db.execute("UPDATE posts SET tenant = tenant WHERE id BETWEEN 400 AND 440")
    posts.add(20)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_plans_agree(db, rng, text, layout):
    age(db, Posts(db, text).create(900, *LAYOUTS[layout]), text)
    db.execute("CREATE INDEX ON posts (tenant); CREATE INDEX ON posts (stars)")
    db.execute("CREATE TABLE tenants (number int, words text)")
    db.load("tenants", [(number, text.query()) for number in range(0, 60, 2)])
    db.execute("ANALYZE tenants")
    generator, seen = Generator(rng, text), collections.Counter()
    for _ in range(QUERIES):
        statement = generator.statement()
        run = f"EXECUTE search('{text.query()}', {rng.randrange(50)})"

        def answer(settings, statement=statement, run=run):
            with db.settings(**settings):
                db.execute(f"DEALLOCATE ALL; PREPARE search (text, int) AS {statement}")
                try:
                    seen.update(node.get("Custom Plan Provider") for node in db.plan(run).nodes())
                    # The text form of a float tells any two apart, but for the sign of zero.
                    return repr(db.rows(run)).replace("-0.0,", "0.0,").replace("-0.0)", "0.0)")
                except psycopg.Error as error:
                    pytest.fail(f"{error}\n{statement}\n{run}\n{settings}")

        expected = answer(NO_INDEXES)
        for settings in rng.sample(SETTINGS, 3):
            mode = {"plan_cache_mode": rng.choice(["force_generic_plan", "force_custom_plan"])}
            is_same = answer(settings | mode) == expected
            assert is_same, f"{statement}\n{run}\n{settings | mode}"
    assert min(seen[f"BM25 {kind}"] for kind in ("Ranked", "Match")) > QUERIES / 6
