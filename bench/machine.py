"""What the figures are measured on."""

import platform
import re
from pathlib import Path

import psutil

from scripts.cluster import pg_config


def machine() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    gigabytes = psutil.virtual_memory().total / 2**30
    processor = model[1] if model else platform.machine()
    return f"{processor}, {psutil.cpu_count()} cores, {gigabytes:.0f} GB of memory"


def installed_version(extension: str) -> str | None:
    control = Path(pg_config("--sharedir"), f"extension/{extension}.control")
    found = control.exists() and re.search(r"default_version *= *'(.*)'", control.read_text())
    return found[1] if found else None
