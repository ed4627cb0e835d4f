"""Command-line arguments that the benchmarks share."""

import argparse
from collections.abc import Callable, Collection
from pathlib import Path


def names_from(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        if unknown := [name for name in text.split(",") if name not in known]:
            raise argparse.ArgumentTypeError(f"{unknown[0]!r} is none of {', '.join(known)}")
        return text.split(",")

    return parse


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be 1 or more")
    return int(text)


def existing_file(text: str) -> Path:
    if not Path(text).is_file():
        raise argparse.ArgumentTypeError(f"there is no file {text!r}")
    return Path(text)


def setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not name or not equals:
        raise argparse.ArgumentTypeError(f"{text!r} is not NAME=VALUE")
    return name, value


def add_data(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--corpus", type=existing_file, required=True, help="lines that end in title, tab, body")
    add("--queries", type=existing_file, required=True, help="real questions, one a line")
    add("--rows", type=positive, help="use only the first passages")
    add("--count", type=positive, default=200, help="queries in a workload")


def add_page(parser: argparse.ArgumentParser) -> None:
    purpose = "a page whose figures to replace; else they are printed"
    parser.add_argument("--into", type=existing_file, help=purpose)
