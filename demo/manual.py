"""The Postgres manual as rows, one for each section."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psycopg
from bs4 import BeautifulSoup, Tag

DIRECTORY = Path(__file__).parent.parent / "build" / "manual"
NUMBERING = re.compile(r"^(Part |Chapter |Appendix )?[A-Z\d]+(\.\d+)*\. ")

CREATE_INDEX = """\
CREATE INDEX ON manual USING bm25 (title, body, part bm25_keyword_ops) WITH (weights = '3, 1')"""

SEARCHES = [
    """\
SELECT title, bm25_score(manual, 'reclaim the disk space of deleted rows') AS score
FROM manual WHERE manual @@@ 'reclaim the disk space of deleted rows'
ORDER BY score DESC LIMIT 5""",
    """\
SELECT title, bm25_snippet(body, bm25_phrase('write ahead log'), 8) AS snippet
FROM manual WHERE manual @@@ bm25_phrase('write ahead log') AND part = 'Server Administration'
ORDER BY manual <@> bm25_phrase('write ahead log') LIMIT 5""",
    """\
SELECT title FROM manual WHERE manual @@@ bm25_prefix('logicl replic', typos => 1)
ORDER BY manual <@> bm25_prefix('logicl replic', typos => 1) LIMIT 5""",
    """\
SELECT part, count(*) FROM manual WHERE manual @@@ bm25_parse('+deadlock -advisory')
GROUP BY part ORDER BY count DESC, part LIMIT 5""",
]


def load(connection: psycopg.Connection[Any]) -> None:
    connection.execute("CREATE TABLE manual (id serial, title text, body text, part text)")
    with connection.cursor().copy("COPY manual (title, body, part) FROM STDIN") as copy:
        for row in _sections():
            copy.write_row(row)


def _sections() -> Iterator[tuple[str, str, str]]:
    titles, parents, sections = {}, {}, []
    for path in sorted(DIRECTORY.glob("*.html")):
        page = BeautifulSoup(path.read_bytes(), "lxml-xml")
        up = page.find("a", accesskey="u")
        if not up or path.name == "bookindex.html":
            continue
        parents[path.name] = str(up["href"])
        titles[path.name] = _heading(page, "title")
        _heading(page, "h1", "h2")  # the title again
        for navigation in page.find_all("div", class_=["navheader", "navfooter", "toc"]):
            navigation.extract()
        # Innermost first, so that a section does not repeat its subsections.
        for section in reversed(page.find_all("div", class_=["sect2", "sect3"])):
            sections.append((path.name, _heading(section, "h3", "h4"), _text(section.extract())))
        sections.append((path.name, titles[path.name], _text(page)))

    for name, title, body in sections:
        while parents[name] in parents:
            name = parents[name]
        yield title, body, titles[name]


def _heading(element: Tag, *names: str) -> str:
    """Takes the heading out of `element`."""
    heading = element.find(list(names))
    return NUMBERING.sub("", _text(heading.extract())).removesuffix(" #") if heading else ""


def _text(element: Tag) -> str:
    for block in element.find_all(["p", "td", "th", "dt", "h2", "h3", "h4"]):
        block.append(" ")
    return " ".join(element.get_text().split())
