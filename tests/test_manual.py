"""Runs the SQL of the README and of docs/, each page in one psql session on a fresh server.

A block marked `sql error` must fail, one marked `sql ignore` is not run, and a block marked
`text output` is what psql must print for the block before it.
"""

import re

import pytest
from harness import ROOT, output_of

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^ *```([^\n]*)\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)
END = "end-of-block-failed"


def prose(page):
    return BLOCK.sub("", page.read_text())


def examples(page):
    """[kind, SQL, expected output or None] for each block that is run."""
    found = []
    for kind, code in BLOCK.findall(page.read_text()):
        if kind == "text output":
            found[-1][2] = code
        elif kind.startswith("sql") and kind != "sql ignore":
            assert kind in ("sql", "sql error")
            assert re.search(r";( *--.*)?\n(--.*\n)*$", code), f"no final semicolon: {code}"
            found.append([kind, code, None])
    return found


def cells(table):
    """psql's output without its layout, or the last digits, which depend on the C library."""
    rounded = re.sub(r"\d+\.\d+", lambda number: f"{float(number[0]):.9g}", table)
    return re.sub("-{2,}", "-", rounded).split()


@pytest.mark.release
@pytest.mark.parametrize("page", [p for p in PAGES if examples(p)], ids=lambda page: page.name)
def test_the_sql_on_a_page_runs(page, new_cluster):
    blocks = examples(page)
    script = "".join(
        f"\\set ON_ERROR_STOP {kind == 'sql'}\n{code}\\echo {END} :ERROR\n"
        for kind, code, _ in blocks
    )
    cluster = new_cluster()
    if "CREATE EXTENSION bm25" in blocks[0][1]:
        with cluster.connect() as connection:
            connection.execute("DROP EXTENSION bm25")

    printed = output_of(cluster.bindir / "psql", "-Xq", input=script, env=cluster.environment())

    results = re.findall(f"(.*?){END} (true|false)\n", printed, re.DOTALL)
    for (kind, code, expected), (output, failed) in zip(blocks, results, strict=True):
        assert (failed == "true") == (kind == "sql error"), code
        if expected:
            assert cells(output) == cells(expected), output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / name if name else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", prose(target).lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_the_reference_names_every_function_and_setting(db):
    names = db.column(
        """SELECT proname || '(' FROM pg_proc
           WHERE proname LIKE 'bm25\\_%' AND obj_description(oid, 'pg_proc') !~* '^internal'
             AND NOT ARRAY['internal', 'trigger']::regtype[]::oid[] && (proargtypes || prorettype)
           UNION SELECT name FROM pg_settings, bm25_tokens('loads the library')
           WHERE name LIKE 'bm25.%'"""
    )
    reference = (ROOT / "docs/reference.md").read_text()
    assert "bm25_score(" in names
    assert [name for name in names if f"`{name}" not in reference] == []
