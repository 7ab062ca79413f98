"""A disk that really fills: a tmpfs in a mount namespace of its own, which needs no privileges."""

import errno
import os
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from compare import process

from .product import Product

DISK_BYTES = 32 << 20


@dataclass(frozen=True)
class SmallDisk:
    # Runs in the namespace, and so finds the disk at `path`.
    product: Product
    path: Path
    # The same folder, for processes outside the namespace.
    from_outside: Path

    def fill(self, leaving: int = 0) -> None:
        """Grows or shrinks a file until `leaving` bytes are free."""
        with (self.from_outside / "filler").open("ab", buffering=0) as filler:
            try:
                while True:
                    filler.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
            filler.truncate(os.fstat(filler.fileno()).st_size - leaving)

    def make_room(self) -> None:
        (self.from_outside / "filler").unlink()


@contextmanager
def small_disk(product: Product) -> Iterator[SmallDisk]:
    path = product.new_path("disk")
    path.mkdir()
    mount = f'mount -t tmpfs -o size={DISK_BYTES} tmpfs "$0" && echo mounted=true && exec cat'
    with process.start(["unshare", "--map-root-user", "--mount", "sh", "-c", mount, path]) as owner:
        owner.wait_for("mounted")
        pid = owner.child.pid
        enter = f"nsenter --target {pid} --user --mount --preserve-credentials"
        binary = product.new_path("pixels-delta")
        binary.write_text(f'#!/bin/sh\nexec {enter} {shlex.quote(str(product.binary))} "$@"\n')
        binary.chmod(0o755)
        inside = Product(binary, path, product.variables)
        yield SmallDisk(inside, path, Path(f"/proc/{pid}/root{path}"))
