"""Runs the project's programs."""

import subprocess
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parent.parent.parent


def output_of(*command: str | Path, **options: Any) -> str:
    """Runs a command in the project's root, and fails with its messages unless it succeeds."""
    if "input" not in options:
        options["stdin"] = subprocess.DEVNULL
    result = subprocess.run(
        command, cwd=ROOT, capture_output=True, encoding="utf-8", check=False, **options
    )
    assert result.returncode == 0, result.stdout[-2000:] + result.stderr
    return result.stdout
