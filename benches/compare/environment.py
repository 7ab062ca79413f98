"""The versions and hardware that a figure was measured with."""

import os
import platform
import re
import subprocess
from datetime import UTC, datetime
from functools import cache
from pathlib import Path
from typing import Any

from .bench import ROOT

# By the list that pins them, since two environments may hold different versions of one package.
ENGINES = {
    "python": ("deltalake", "pysail", "duckdb", "pyarrow", "pyiceberg"),
    "spark": ("pyspark",),
    "spark-jars": ("io.delta:delta-spark_2.12",),
    "minio": ("minio-server",),
    "paimon": ("org.apache.paimon:paimon-bundle",),
    "ducklake": ("duckdb_extension_ducklake",),
    "lakesoul": ("lakesoul",),
    "postgres": ("postgresql",),
}


def describe() -> dict[str, Any]:
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return {
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "hardware": {
            "processor": _processor(),
            "cores": os.cpu_count(),
            "memory_gib": round(memory / (1 << 30)),
            "system": f"{platform.system()} {platform.release()} {platform.machine()}",
        },
        "versions": {
            "pixels-delta": _commit(),
            "rust": _output("rustc", "--version"),
            "java": _output("java", "--version"),
            "python": platform.python_version(),
            **_pinned(),
        },
    }


@cache
def _commit() -> str:
    """Asked once, since a run changes the checkout when it saves its first figures."""
    return _output("git", "describe", "--always", "--dirty")


def _pinned() -> dict[str, str]:
    versions: dict[str, str] = {}
    for name, engines in ENGINES.items():
        listed = (ROOT / ".ci" / f"{name}.txt").read_text()
        pins = dict(re.findall(r"^([^#=\s]+)(?:==?|:)(\d\S*)$", listed, re.MULTILINE))
        versions |= {engine: pins[engine] for engine in engines}
    return versions


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    model = re.search(r"^model name\s*: (.*)", info.read_text() if info.exists() else "", re.M)
    return model[1] if model else platform.processor()


def _output(*command: str) -> str:
    try:
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return "unknown"
    return done.stdout.partition("\n")[0]
