"""The page and the charts say what the data file says, and a run keeps that file safe."""

import shutil
from dataclasses import replace

import pytest

from compare import __main__ as driver
from compare import page, results
from compare.bench import ROOT, Bench
from compare.errors import BenchmarkError
from compare.notes import NOTES
from compare.results import Figure, Outcome
from compare.scenarios import SCENARIOS

DOCS = ROOT / "docs"
RECORDS = results.load(DOCS / "benchmark.json")
PAGE = (DOCS / "performance.md").read_text()


def test_the_page_and_the_charts_agree_with_the_data_file(tmp_path):
    for name in ("benchmark.json", "performance.md"):
        shutil.copy(DOCS / name, tmp_path)
    driver.publish(tmp_path / "benchmark.json")
    for name in ("performance.md", "benchmark.svg", "soak.svg"):
        expected = (tmp_path / name).read_text()
        assert (DOCS / name).read_text() == expected, "run `scripts/benchmark --report`"


def test_a_missed_target_reaches_the_page_from_any_scenario():
    outcome = Outcome("", [Figure("Odd", 3, "ms", at_most=2)])
    records = RECORDS | {"sql-scan": replace(RECORDS["sql-scan"], outcome=outcome)}
    assert "| `sql-scan` | Odd | 3 ms | at most 2 |" in page.rewritten(PAGE, records)


def test_a_page_that_lost_a_marker_is_refused():
    with pytest.raises(BenchmarkError, match="lacks"):
        page.rewritten(PAGE.replace("<!-- end -->", "", 1), RECORDS)


def test_the_report_of_a_scenario_has_every_figure_and_note(capsys):
    driver.report(["headline"], DOCS / "benchmark.json")
    printed, record = capsys.readouterr().out, RECORDS["headline"]
    assert all(f"| {it.measure} | {it} |" in printed for it in record.outcome.figures)
    assert all(note in printed for note in record.notes.values())


def test_notes_belong_to_scenarios():
    assert NOTES.keys() <= SCENARIOS.keys()


def test_a_scenario_that_breaks_loses_nothing_and_stops_no_other(tmp_path, monkeypatch):
    file = tmp_path / "benchmark.json"
    results.save(file, {"wide": RECORDS["wide"]})

    def broken(bench):
        assert "large" in results.load(file)
        raise KeyError("seconds")

    for name in ("large", "kafka"):
        monkeypatch.setitem(SCENARIOS, name, lambda bench: Outcome("new", []))
    monkeypatch.setitem(SCENARIOS, "wide", broken)
    bench = Bench(*[tmp_path] * 3, builds=False, quick=True, peer="sail", peer_commits=1)
    assert driver.run(bench, ["large", "wide", "kafka"], file) == ["wide"]
    stored = results.load(file)
    assert list(stored) == ["large", "wide", "kafka"]
    assert stored["wide"] == RECORDS["wide"]
    assert stored["kafka"].notes == NOTES["kafka"]
    assert stored["kafka"].seconds is not None and stored["kafka"].day
