"""Figures are judged, stored and drawn as they were measured."""

from itertools import combinations
from xml.etree import ElementTree

import pytest

from compare import results, scatter
from compare.results import Figure, Outcome, Point, Record

RECORD = Record(
    Outcome(
        "10 rows of `t`",
        [Figure("Speed", 39.9, "times", at_least=40), Figure("Scan", 5, "times", at_most=5)],
        {
            "pixels-delta": Point("pixels-delta", 1500, 0.005, 0.1),
            "Near": Point("Delta writer", 100, 0.05, 1),
            "Far": Point("Delta writer", 6, 5, 10),
            "Beside far": Point("blind appender", 100, 4, 9),
        },
    ),
    {
        "date": "2024-05-06T07:08:09+00:00",
        "hardware": {"cores": 2, "processor": "Z80"},
        "versions": {"duckdb": "1.0"},
    },
    {"Scans": "They count."},
    seconds=75,
)


def test_a_target_is_met_only_on_its_side_of_the_bound():
    table = results.markdown("headline", RECORD)
    assert "| Speed | 39.9 times | at least 40: **missed** |" in table
    assert "| Scan | 5 times | at most 5: met |" in table


def test_figures_come_with_their_circumstances_and_notes():
    report = results.markdown("headline", RECORD)
    assert "10 rows of `t`. On 2 cores of Z80. Run on 2024-05-06, in 75 s." in report
    assert "- **Scans.** They count." in report


def test_stored_results_come_back_whole(tmp_path):
    results.save(tmp_path / "results.json", {"headline": RECORD})
    assert results.load(tmp_path / "results.json") == {"headline": RECORD}


def test_equal_ratios_are_equal_distances_and_agree_with_the_ticks():
    chart = ElementTree.fromstring(scatter.draw(RECORD))
    (x0, y0), (x1, y1), (x2, y2), _ = (
        (int(circle.get("cx")), int(circle.get("cy"))) for circle in chart.findall("{*}circle")
    )
    assert x1 > x0 and x2 - x1 == pytest.approx(2 * (x1 - x0), abs=2)
    assert y1 < y0 and y2 - y1 == pytest.approx(y1 - y0, abs=2)
    across, up = (text for text in chart.findall("{*}text") if text.text == "1,000")
    assert x1 < int(across.get("x")) < x2
    assert int(up.get("y")) == pytest.approx(y1, abs=5)


def test_every_engine_has_a_label_of_its_own():
    texts = ElementTree.fromstring(scatter.draw(RECORD)).findall("{*}text")
    labels = [text for text in texts if text.text in RECORD.outcome.points]
    assert len(labels) == len(RECORD.outcome.points)
    for one, other in combinations(labels, 2):
        apart = abs(int(one.get("y")) - int(other.get("y"))) >= scatter.LABEL_HEIGHT
        assert apart or one.get("text-anchor") != other.get("text-anchor")
