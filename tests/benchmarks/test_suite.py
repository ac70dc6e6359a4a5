"""The benchmarks run and report. What they measure is never asserted here."""

import numpy as np
import pytest

import squad_workbench as sw
from squad_workbench.benchmarks import peers, predicting, racing, training
from squad_workbench.networks.pretrained import load_reader


@pytest.mark.slow
def test_the_stock_recipe_gives_our_answers():
    questions = sw.sample().subset(articles="Skarn Point Lighthouse")[:5]
    answers = [predicting._contender(name, predicting.MODEL)(questions) for name in ("fp32", "stock", "dynamic")]
    assert answers[0] == answers[1] == answers[2] and any(answers[0])


@pytest.mark.slow
def test_asking_is_timed_at_two_sizes():
    table = sw.benchmark("sample", "ask", rounds=1, scale=0.002)
    assert table["work"][0] == "Index and ask 200 passages" and np.isfinite(table["median"]).all()


@pytest.mark.slow
def test_a_part_that_cannot_run_is_left_out_and_the_rest_report(tmp_path):
    with pytest.warns(sw.WorkbenchWarning, match="augment was left out"):
        table = sw.benchmark("sample", "augment,scaling", rounds=1, scale=0.01, wordnet=tmp_path)
    assert len(table) == 5 and np.isfinite(table["median"]).all() and "cores" in table.attrs["hardware"]
    with pytest.raises(sw.WorkbenchError, match="Did you mean 'predict'"):
        sw.benchmark("sample", "predikt")


@pytest.mark.slow
def test_the_engines_compute_our_model_and_are_raced(tiny_reader, tiny_run, tmp_path, monkeypatch):
    model, questions = load_reader(tiny_reader), sw.sample().sample(12)
    engines = peers.peers(model, racing._feeds(model, questions, budget=0), tmp_path)
    assert len(engines) == 6
    for name, peer in engines.items():
        odds = racing.peer_run(peer, model, questions).table["null_odds"]
        error = (odds - tiny_run.table["null_odds"][questions.ids]).abs().max()
        assert error < (1e-3 if "fp32" in name else 0.5), name
    monkeypatch.setattr(racing, "peers", lambda *_: engines)
    rows = racing.race(questions, 4, rounds=1, name=tiny_reader)
    assert len(rows) == 12 and all(row["median"] > 0 for row in rows)
    assert any("NNCF" in row["work"] for row in racing.peer_accuracy(questions, 4, tiny_reader))


@pytest.mark.slow
def test_training_in_bf16_is_timed_beside_fp32(tiny_reader, monkeypatch):
    monkeypatch.setattr("squad_workbench.networks.devices.has_bf16", lambda: False)
    with pytest.raises(sw.WorkbenchError, match="no bf16"):
        training.in_bf16(sw.sample(), 1, 1)
    monkeypatch.setattr("squad_workbench.networks.devices.has_bf16", lambda: True)
    monkeypatch.setattr(training, "in_new_process", lambda function, *arguments: (function(*arguments), 0))
    [row] = training.in_bf16(sw.sample(), 2, 1, encoder=str(tiny_reader))
    in_bf16, in_fp32 = map(float, row["remark"].split()[2::2])
    assert row["median"] > 0 and in_bf16 == pytest.approx(in_fp32, rel=0.02)
