"""What the integration tests share, besides the fixtures in conftest.py."""

import pytest

pytest.register_assert_rewrite("harness.database", "harness.reference", "harness.searching")

from scripts.cluster import Cluster, wait_until

from .database import Database, Plan, raises, require_icu
from .programs import ROOT, output_of
from .reference import Reference, assert_top
from .text import SEED, TextGenerator

__all__ = [
    "ROOT",
    "SEED",
    "Cluster",
    "Database",
    "Plan",
    "Reference",
    "TextGenerator",
    "assert_top",
    "output_of",
    "raises",
    "require_icu",
    "wait_until",
]
