"""The benchmarks of the extremes run and report. What they measure is never asserted here."""

import math

import pytest

import squad_workbench as sw
from squad_workbench.benchmarks import extremes


@pytest.mark.slow
def test_every_job_is_timed_on_a_book():
    rows = extremes.long_passage(sw.sample(), count=40, characters=20_000, rounds=1)
    assert rows[0]["work"].startswith("evaluate, 40 questions on 20,") and len(rows) == 7
    assert all(0 < row["median"] < math.inf for row in rows)


@pytest.mark.slow
def test_every_command_is_timed_at_two_sizes():
    rows = extremes.million(sw.sample(), count=30, rounds=1)
    assert [row["unit"] for row in rows] == ["× the time of 30", "GB"] * 3
    assert all(0 < row["median"] < math.inf for row in rows)
