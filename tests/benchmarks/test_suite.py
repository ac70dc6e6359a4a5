"""The benchmarks run and report. What they measure is never asserted here."""

import numpy as np
import pytest

import squad_workbench as sw
from squad_workbench.benchmarks import predicting


def test_the_stock_recipe_gives_our_answers():
    questions = sw.sample().subset(articles="Skarn Point Lighthouse")[:5]
    answers = [predicting._contender(name, predicting.MODEL)(questions) for name in ("fp32", "stock", "dynamic")]
    assert answers[0] == answers[1] == answers[2] and any(answers[0])


@pytest.mark.slow
def test_asking_is_timed_at_two_sizes():
    table = sw.benchmark("sample", "ask", rounds=1, scale=0.002)
    assert table["work"][0] == "Index and ask 200 passages" and np.isfinite(table["median"]).all()


def test_a_part_that_cannot_run_is_left_out_and_the_rest_report(tmp_path):
    with pytest.warns(sw.WorkbenchWarning, match="augment was left out"):
        table = sw.benchmark("sample", "augment,scaling", rounds=1, scale=0.01, wordnet=tmp_path)
    assert len(table) == 5 and np.isfinite(table["median"]).all() and "cores" in table.attrs["hardware"]
    with pytest.raises(sw.WorkbenchError, match="Did you mean 'predict'"):
        sw.benchmark("sample", "predikt")
