"""Figures that several scenarios report, worded once."""

from ..engines import OURS, Peer, Run
from ..results import Figure, milliseconds


def our_time(run: Run, case: str = "") -> Figure:
    commits = len(run.data.changes)
    measure = f"Per commit, {OURS}{case and ', '}{case} (whole process, {commits} commits)"
    return milliseconds(measure, run.seconds_per_commit)


def peer_time(peer: Peer, run: Run, commits: int | None = None) -> Figure:
    timed = len(run.data.changes[1:][:commits])
    return milliseconds(f"Per commit, {peer.name} (warm, {timed} commits)", run.warm_seconds(timed))


def speed(against: str, theirs: float, ours: float, at_least: float | None = None) -> Figure:
    return Figure(f"Speed against {against}", theirs / ours, "times", at_least=at_least)
