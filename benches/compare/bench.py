"""What every scenario is given: the programs, the sizes, and room on disk."""

import itertools
import os
import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from . import datasets
from .datasets import Dataset, Workload
from .errors import BenchmarkError

ROOT = Path(__file__).resolve().parents[2]
# Built apart, each of these would compile Arrow and Parquet again with its own features.
ICEBERG_AND_SQL = (
    "--package=pixels-benches --bin=iceberg_upserts --features=pixels-benches/iceberg "
    "--package=iceberg-sink --example=append "
    "--package=pixels-benchdefs --example=scan --features=pixels-benchdefs/datafusion"
)
# The flags with which cargo builds each.
PROGRAMS = {
    "pixels-delta": "--bin=pixels-delta --bin=workload --features=pixels-examples/kafka",
    "iceberg_upserts": ICEBERG_AND_SQL,
    "examples/append": ICEBERG_AND_SQL,
    "examples/scan": ICEBERG_AND_SQL,
}
MEMORY_LIMIT_MIB = 1024


@dataclass
class Bench:
    binaries: Path
    tools: Path
    work: Path
    builds: bool
    quick: bool
    peer: str
    peer_commits: int
    _numbers: Iterator[int] = field(default_factory=itertools.count)
    _built: set[str] = field(default_factory=set)
    _shared: dict[Workload, Dataset] = field(default_factory=dict)

    @property
    def pixels_delta(self) -> Path:
        return self.built("pixels-delta")

    def built(self, program: str) -> Path:
        """A release build, made when a scenario first needs it."""
        command = ["cargo", "build", "--release", "--locked", *PROGRAMS[program].split()]
        if self.builds and program not in self._built:
            subprocess.run(command, cwd=ROOT, check=True)
            self._built.add(program)
        if not (self.binaries / program).exists():
            raise BenchmarkError(f"{program} is missing; run `{' '.join(command)}`")
        return self.binaries / program

    def installed(self, engine: str) -> Path:
        """The folder of one of the engines of `scripts/install-engines`."""
        variables = os.environ | {"PIXELS_DELTA_TOOLS": str(self.tools)}
        subprocess.run([ROOT / "scripts/install-engines", engine], check=True, env=variables)
        return self.tools / engine

    @property
    def standard(self) -> Dataset:
        return self.shared(Workload())

    def shared(self, workload: Workload) -> Dataset:
        """Data that several scenarios use, and that lasts for the whole run."""
        if workload not in self._shared:
            folder = self.work / f"shared-{next(self._numbers)}"
            self._shared[workload] = self._generate(workload, folder)
        return self._shared[workload]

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
        return datasets.generate(self.pixels_delta.with_name("workload"), sized, folder)
