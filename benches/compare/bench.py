"""What every scenario is given: the programs, the sizes, and room on disk."""

import itertools
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from . import datasets
from .datasets import Dataset, Workload

ROOT = Path(__file__).resolve().parents[2]


@dataclass
class Bench:
    binaries: Path
    tools: Path
    work: Path
    quick: bool
    peer: str
    peer_commits: int
    _numbers: Iterator[int] = field(default_factory=itertools.count)

    @property
    def pixels_delta(self) -> Path:
        return self.binaries / "pixels-delta"

    def installed(self, engine: str) -> Path:
        """The folder of one of the engines of `scripts/install-engines`."""
        subprocess.run([ROOT / "scripts/install-engines", engine], check=True)
        return self.tools / engine

    @cached_property
    def standard(self) -> Dataset:
        """The headline workload. Many scenarios use it, so it lasts for the whole run."""
        return self._generate(Workload(), self.work / "standard")

    def dataset(self, workload: Workload) -> Dataset:
        return self._generate(workload, self.new_path("data"))

    def new_path(self, name: str) -> Path:
        """A path that is not in use, and that is deleted when the scenario ends."""
        return self.work / "scratch" / f"{name}-{next(self._numbers)}"

    @contextmanager
    def scenario(self) -> Iterator[None]:
        (self.work / "scratch").mkdir()
        try:
            yield
        finally:
            shutil.rmtree(self.work / "scratch")

    def _generate(self, workload: Workload, folder: Path) -> Dataset:
        sized = workload.shrunk() if self.quick else workload
        return datasets.generate(self.binaries / "workload", sized, folder)
