"""Figures are judged, stored and drawn as they were measured."""

from xml.etree import ElementTree

from compare import chart, results
from compare.results import Figure, Outcome, Record

RECORD = Record(
    Outcome(
        "10 rows of `t`",
        [Figure("Speed", 39.9, "times", at_least=40), Figure("Scan", 5, "times", at_most=5)],
        {"Sail": 500, "pixels-delta": 10},
    ),
    {"hardware": {"cores": 2, "processor": "Z80"}},
)


def test_a_target_is_met_only_on_its_side_of_the_bound():
    table = results.markdown({"headline": RECORD})
    assert "| Speed | 39.9 times | at least 40: **missed** |" in table
    assert "| Scan | 5 times | at most 5: met |" in table


def test_figures_name_their_machine():
    assert "10 rows of `t`. On 2 cores of Z80." in results.markdown({"headline": RECORD})


def test_stored_results_come_back_whole(tmp_path):
    results.save(tmp_path / "results.json", {"headline": RECORD})
    assert results.load(tmp_path / "results.json") == {"headline": RECORD}


def test_bars_are_in_proportion():
    _background, *bars = ElementTree.fromstring(chart.draw(RECORD)).findall("{*}rect")
    ours, theirs = (int(bar.get("width")) for bar in bars)
    assert theirs == 50 * ours
