"""Numbers and tables as the docs show them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

FIGURES = re.compile(r"(?s)(?<=<!-- figures -->\n).*(?=<!-- end of figures -->)")


def write_figures(text: str, page: Path | None) -> None:
    """Replaces the page's figures, or prints them if there is no page."""
    if not page:
        print(text, end="")
    elif FIGURES.search(page.read_text()):
        page.write_text(FIGURES.sub(lambda _: f"\n{text}\n", page.read_text()))
    else:
        raise SystemExit(f"{page} lacks the lines <!-- figures --> and <!-- end of figures -->")


def number(value: float | None) -> str:
    """About three significant digits."""
    if value is None:
        return ""
    decimals = 0 if value >= 100 else 1 if value >= 10 else 2 if value >= 1 else 3
    return f"{value:,.{decimals}f}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Without the rows and columns that are empty; empty if all are."""
    filled = [row for row in rows if any(row[1:])]
    columns = [n for n in range(len(header)) if any(row[n] for row in filled)]
    lines = [header, ["---"] * len(header), *filled] if filled else []
    return "\n".join("| " + " | ".join(line[n] for n in columns) + " |" for line in lines)
