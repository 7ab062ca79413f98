"""Figures that several scenarios report, worded once."""

from ..engines import OURS, Peer, Run
from ..results import Figure, milliseconds


def our_time(run: Run, case: str = "") -> Figure:
    commits = len(run.data.changes)
    measure = f"Per commit, {OURS}{case and ', '}{case} (whole process, {commits} commits)"
    return milliseconds(measure, run.seconds_per_commit)


def peer_time(peer: Peer, run: Run, commits: int | None = None, case: str = "") -> Figure:
    timed = len(run.data.changes[1:][:commits])
    measure = f"Per commit, {peer.name}{case and ', '}{case} (warm, {timed} commits)"
    return milliseconds(measure, run.warm_seconds(timed))


def index_bytes(run: Run, at_most: float) -> Figure:
    printed = run.process.printed
    size = int(printed["index_bytes"]) / int(printed["index_keys"])
    return Figure("Index memory per key", size, "bytes", at_most=at_most)


def speed(against: str, theirs: float, ours: float, at_least: float | None = None) -> Figure:
    return Figure(f"Speed against {against}", theirs / ours, "times", at_least=at_least)
