"""What the integration tests share, besides the fixtures in conftest.py."""

import pytest

pytest.register_assert_rewrite("harness.database", "harness.reference")

from scripts.cluster import Cluster, wait_until

from .database import Database, Plan, raises
from .reference import Reference, assert_top
from .text import SEED, TextGenerator

__all__ = [
    "SEED",
    "Cluster",
    "Database",
    "Plan",
    "Reference",
    "TextGenerator",
    "assert_top",
    "raises",
    "wait_until",
]
