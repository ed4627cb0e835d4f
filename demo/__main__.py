"""Loads the Postgres manual or a CSV file into a throwaway cluster, and searches it."""

import argparse
import re
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import psycopg
from psycopg.sql import Literal

from scripts.cluster import Cluster

from . import manual, spreadsheet

MAX_INDEX_COLUMNS = 32
WORD = re.compile(r"[^\W\d_]+")
WEB_APP = Path(__file__).parent.parent / "examples" / "web" / "app.py"

Connection = psycopg.Connection[Any]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="demo", description=__doc__)
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--file", type=Path, help="a UTF-8 CSV file with a line of column names")
    source.add_argument("--web", action="store_true", help="serve the example page")
    parser.add_argument("--query", help="what to search for, in search-box syntax")
    parser.add_argument("--language", default="english", help="the language of the file")
    return parser.parse_args()


def load_manual(connection: Connection, query: str | None) -> list[str]:
    """Returns the searches to show."""
    print("Loading the Postgres manual.")
    manual.load(connection)
    build_index(connection, "manual", manual.CREATE_INDEX)
    return [ranked_search("manual", "title", "manual", query)] if query else manual.SEARCHES


def load_file(connection: Connection, path: Path, language: str, query: str | None) -> list[str]:
    """Returns the searches to show."""
    sheet = spreadsheet.read(path.expanduser())
    if sheet.header_line > 1:
        print(f"The column names are on line {sheet.header_line}; skipping the lines above it.")
    quote = "SELECT quote_ident(name) FROM unnest(%s::text[]) name"
    columns = [name for (name,) in connection.execute(quote, [sheet.columns])]
    searched = [
        name for i, name in enumerate(columns) if any(WORD.search(row[i]) for row in sheet.rows)
    ]
    if not searched:
        raise spreadsheet.SpreadsheetError("no column has words to search")
    if len(searched) > MAX_INDEX_COLUMNS:
        print(f"Searching only the first {MAX_INDEX_COLUMNS} columns of words, an index's limit.")
    fields = f"({', '.join(searched[:MAX_INDEX_COLUMNS])})"

    connection.execute(f"CREATE TABLE documents ({', '.join(f'{c} text' for c in columns)})")
    with connection.cursor().copy("COPY documents FROM STDIN") as copy:
        for row in sheet.rows:
            copy.write_row([value or None for value in row])
    options = f"language = {Literal(language).as_string()}"
    create_index = f"CREATE INDEX ON documents USING bm25 {fields} WITH ({options})"
    build_index(connection, "documents", create_index)
    queries = [query] if query else sample_queries(sheet.rows)
    return [ranked_search("documents", columns[0], fields, query) for query in queries]


def sample_queries(rows: Sequence[Sequence[str]]) -> list[str]:
    """The two longest words of the first, the middle and the last row that has any."""
    texts = [text for text in map(" ".join, rows) if WORD.search(text)]
    samples = dict.fromkeys([texts[0], texts[len(texts) // 2], texts[-1]])
    words = (dict.fromkeys(WORD.findall(text.lower())) for text in samples)
    return [" ".join(sorted(distinct, key=len, reverse=True)[:2]) for distinct in words]


def ranked_search(table: str, label: str, fields: str, text: str) -> str:
    query = f"bm25_parse({Literal(text).as_string()})"
    return (
        f"SELECT left({label}, 40) AS {label}, bm25_score({fields}, {query}),\n"
        f"       bm25_snippet({fields}, {query}, 8)\n"
        f"FROM {table} WHERE {fields} @@@ {query}\n"
        "ORDER BY 2 DESC LIMIT 5"
    )


def build_index(connection: Connection, table: str, create_index: str) -> None:
    print(f"\n{create_index};")
    start = time.perf_counter()
    connection.execute(create_index)
    seconds = time.perf_counter() - start
    connection.execute(f"VACUUM ANALYZE {table}")
    [(rows,)] = connection.execute(f"SELECT count(*) FROM {table}")
    print(f"Indexed {rows:,} rows in {seconds:.2f} s.\n")


def show(cluster: Cluster, searches: list[str]) -> None:
    # An unseen first pass keeps the cost of a new connection out of the times.
    script = [r"\o /dev/null", *searches, r"\o", r"\timing on", r"\set ECHO queries"]
    for search in searches:
        script += [f"{search};", r"\set ECHO none", r"\echo", r"\set ECHO queries"]
    psql: list[str | Path] = [cluster.bindir / "psql", "-Xq", "--pset=pager=off"]
    psql += ["--set=ON_ERROR_STOP=1", "--pset=footer=off"]
    commands = [f"--command={line}" for line in script]
    if subprocess.run([*psql, *commands], env=cluster.environment(), check=False).returncode:
        sys.exit(1)


def hand_over(cluster: Cluster, *command: str | Path) -> None:
    """Runs an interactive program, which answers Ctrl-C itself."""
    signal.signal(signal.SIGINT, lambda *_: None)
    subprocess.run(command, env=cluster.environment(), check=False)


def main() -> None:
    arguments = parse_arguments()
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    for ending in (signal.SIGHUP, signal.SIGTERM):
        signal.signal(ending, lambda *_: sys.exit(1))  # so that the cluster is removed

    with Cluster() as cluster, cluster.create({"fsync": "off"}).start().connect() as connection:
        connection.execute("CREATE EXTENSION bm25")
        try:
            if arguments.file:
                searches = load_file(
                    connection, arguments.file, arguments.language, arguments.query
                )
            else:
                searches = load_manual(connection, arguments.query)
        except (spreadsheet.SpreadsheetError, psycopg.Error) as error:
            sys.exit(f"error: cannot load {arguments.file or 'the manual'}: {error}")

        if arguments.web:
            hand_over(cluster, sys.executable, WEB_APP)
            return
        show(cluster, searches)
        if sys.stdin.isatty():
            print("Your turn. The cluster is removed when you leave psql with \\q.")
            hand_over(cluster, cluster.bindir / "psql")


if __name__ == "__main__":
    main()
