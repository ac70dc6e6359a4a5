"""Losses, what is logged of them, and a sweep's write-up."""

import sys
from types import ModuleType

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import same_predictions

import squad_workbench as sw
from squad_workbench.networks.question_model import span_loss
from squad_workbench.training import write_up
from squad_workbench.training.callbacks import Steps
from squad_workbench.training.jobs import check_same_sources, make_job, workspace

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
OWN = """import torch

class Three(torch.nn.Module):
    def __init__(self, hidden_size):
        super().__init__()
        self.output = torch.nn.Linear(hidden_size, 3)

    def forward(self, hidden, masks):
        return {"logits": self.output(hidden), "states": hidden}

def small(outputs, batch, weight=1.0):
    return {"span": outputs.loss, "size": weight * outputs.states[:, 0].square().mean()}
"""


@pytest.fixture
def fit(tiny_encoder, few, tmp_path):
    def fit(name="run", **settings):
        defaults = {"encoder": tiny_encoder, "max_steps": 3, "batch_size": 4, "learning_rate": 3e-3}
        return sw.fit("albert", train=few, dev=few, out=tmp_path / name, **defaults | settings)

    return fit


def logged(run):
    return pd.DataFrame(run.record.history).dropna(subset="loss")


def test_smoothing_is_torchs_over_the_passage_and_ignores_padding():
    logits, span, column = torch.randn(2, 7, 2), torch.tensor([[1, 2], [0, 0]]), torch.arange(7).expand(2, 7)
    batch = {
        "span": span,
        "null_index": span[1],
        "attention_mask": column < 5,
        "passage_mask": (column > 0) & (column < 5),
    }
    for share in (0, 0.2):
        expected = 2 * torch.nn.functional.cross_entropy(logits[:, :5], span, label_smoothing=share)
        assert torch.isclose(span_loss(logits, batch, share), expected)


def test_a_loss_that_adds_nothing_changes_nothing_and_each_other_one_does(fit):
    def adding(outputs, batch):
        outputs.loss += outputs.end_logits[:, 0].square().mean()
        return outputs.loss

    choices = [{}, {"loss": lambda outputs, batch: outputs.loss}, {"loss": adding}, {"label_smoothing": 0.1}]
    usual, same, added, smoothed = (fit(str(number), **each) for number, each in enumerate(choices))
    assert usual.recipe["revision"] == same.recipe["revision"]
    assert len({run.recipe["revision"] for run in (usual, added, smoothed)}) == 3
    assert (
        logged(added)["loss_usual"][0] == pytest.approx(logged(usual)["loss"][0]) and logged(added)["loss_added"][0] > 0
    )


def test_a_head_may_give_more_and_the_terms_add_up(fit, few, tmp_path):
    (file := tmp_path / "mine.py").write_text(OWN)
    run = fit(head=f"{file}:Three", loss=f"{file}:small", loss_options={"weight": 2}, gradient_accumulation=2)
    logs = logged(run)
    assert np.allclose(logs["loss_span"] + logs["loss_size"], logs["loss"], atol=1e-4) and logs["loss_size"][0] > 1
    same_predictions(sw.Reader.load(tmp_path / "run", head=f"{file}:Three").predict(few, progress=False), run)


@pytest.mark.parametrize("head", ["linear", "mine.py:Three"])
def test_the_answerability_loss_is_learnt(fit, tmp_path, monkeypatch, head):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(OWN)
    run = fit(
        head=head,
        loss="answerability",
        max_steps=40,
        eval_steps=40,
        batch_size=10,
        encoder_dropout=0,
        learning_rate=1e-2,
    )
    first, *_, last = logged(run)["loss_answerability"]
    assert last < first / 2


def test_an_edited_loss_is_another_experiment(fit, tmp_path, monkeypatch):
    (file := tmp_path / "mine.py").write_text(OWN)
    settings = {"head": "linear", "loss": f"{file}:twice"}
    file.write_text("def twice(outputs, batch):\n    return 2 * outputs.loss\n")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Steps, "on_train_end", lambda *args, **kwargs: 1 / 0)
        fit(**settings)
    file.write_text(file.read_text().replace("2", "3"))
    with pytest.raises(sw.WorkbenchError, match="different loss source"):
        fit(**settings, resume=True)


@pytest.mark.slow
def test_real_trackers_get_the_settings_the_terms_and_the_scores(fit, tiny_encoder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/mlflow.db")
    import mlflow
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    with pytest.raises(sw.WorkbenchError, match="not finite"):
        fit("diverged", report_to="mlflow", learning_rate=1e30)
    run = fit(head="highway", loss="answerability", report_to="tensorboard,mlflow")
    mlflow.flush_async_logging()
    found = {each.info.run_name: each for each in mlflow.search_runs(output_format="list")}
    assert {name: each.info.status for name, each in found.items()} == {"diverged": "FAILED", "run": "FINISHED"}
    parameters, metrics = found["run"].data.params, found["run"].data.metrics
    assert (parameters["encoder"], parameters["head"], parameters["loss"]) == (tiny_encoder, "highway", "answerability")
    assert metrics["eval_f1"] == run.scores["f1"] and "loss_answerability" in metrics

    events = EventAccumulator(str(next((tmp_path / "run" / "tensorboard").iterdir()))).Reload()
    assert events.Scalars("eval/f1")[-1].value == pytest.approx(run.scores["f1"])
    assert len(events.Scalars("train/loss_answerability")) == 3
    assert b'"head": "highway"' in events.Tensors("args/text_summary")[0].tensor_proto.string_val[0]


def guessing(generator, share):
    golds = {question.id: question.answers[0].text if question.answers else "" for question in sw.sample()}
    return sw.load_predictions({id: gold if generator.random() < share else "zzz" for id, gold in golds.items()})


def test_a_sweep_of_noise_finds_no_winner_and_its_choice_is_not_flattered(monkeypatch, tmp_path):
    monkeypatch.setattr(write_up, "save_figure", lambda *args: None)
    generator, groups = np.random.default_rng(0), write_up.groups_of(sw.sample())
    wins, highest, chosen = [], [], []
    for _ in range(60):
        f1 = 100.0 * generator.integers(2, size=(8, 3, len(groups.number)))
        rivals = [write_up.Experiment(str(number), each, pd.DataFrame()) for number, each in enumerate(f1)]
        wins.append(any(write_up._against(one, rivals[0], groups, 7)[1] == "better" for one in rivals))
        highest.append(f1.mean(axis=(1, 2)).max())
        chosen.append(write_up.score_of_choosing(f1.mean(axis=1), groups))
    assert np.mean(wins) <= 0.05 and abs(np.mean(chosen) - 50) < 0.8 and np.mean(highest) > 51.5

    runs = {
        name: [guessing(generator, share) for _ in range(3)] for name, share in [("a", 0.5), ("b", 0.5), ("c", 0.8)]
    }
    rows, verdict = write_up.write_up(sw.sample(), runs | {"lucky": runs["c"][:1]}, tmp_path)
    assert [row["verdict"] for row in rows.values()] == ["baseline", "can't be told", "better", "needs more seeds"]
    compared = sw.compare("sample", runs["c"], runs["a"])
    assert (rows["c"]["change"], rows["c"]["change_low"]) == pytest.approx((compared.f1_difference, compared.low))
    assert verdict.startswith("Really better than a: c.")


def test_a_sweep_takes_functions_and_writes_itself_up(tiny_encoder, few, tmp_path):
    def twice(outputs, batch):
        return 2 * outputs.loss

    runs = [{"preset": "albert", "grid": {"loss": [None, twice]}}, {"preset": "albert", "keep": "best"}]
    plan = {"settings": {"encoder": tiny_encoder, "max_steps": 2, "eval_steps": 1}, "seeds": [0, 1], "runs": runs}
    table = sw.sweep(plan, tmp_path, train=few, dev=sw.sample()[-60:].sample(12))
    assert list(table.index) == ["albert-loss=None", "albert-loss=twice", "albert-keep=best"]
    assert table["verdict"].tolist() == ["baseline", "can't be told", "not held out"] and np.isnan(table["f1"].iloc[2])
    seeds = [sw.load_predictions(path).scores["held_out_f1"] for path in tmp_path.glob("*twice*")]
    folder = tmp_path / "write-up"
    assert pd.read_csv(folder / "scores.csv")["F1"][1] == pytest.approx(np.mean(seeds))
    assert table.attrs["verdict"] in (folder / "scores.md").read_text() and len(list(folder.iterdir())) == 9


def test_winning_by_abstaining_is_said_in_the_first_line(monkeypatch, tmp_path):
    monkeypatch.setattr(write_up, "save_figure", lambda *args: None)
    generator, silent = np.random.default_rng(0), sw.load_predictions(dict.fromkeys(sw.sample().ids, ""))
    runs = {"weak": [guessing(generator, 0.1) for _ in range(3)], "silent": [silent] * 3}
    _, verdict = write_up.write_up(sw.sample(), runs, tmp_path)
    assert verdict.startswith("No experiment beats always abstaining")
    assert "silent (mostly because it abstains more)" in verdict


@pytest.mark.parametrize(("name", "finished"), [("base", 0), ("base", 2), ("idea", 2)])
def test_failed_trials_lead_the_write_up_and_leave_no_verdict(monkeypatch, tmp_path, name, finished):
    monkeypatch.setattr(write_up, "save_figure", lambda *args: None)
    generator, shares = np.random.default_rng(0), {"base": 0.5, "other": 0.5, "idea": 0.9}
    runs = {each: [guessing(generator, share) for _ in range(3)] for each, share in shares.items()}
    rows, verdict = write_up.write_up(sw.sample(), runs | {name: runs[name][:finished]}, tmp_path, {name: 3 - finished})
    assert verdict.startswith(f"{3 - finished} of the trials failed, in {name}.") and "Really better" not in verdict
    assert rows["idea"]["verdict"] == "trials failed" and list(rows) == list(shares)
    assert f"{name}. {3 - finished} of its trials failed." in (tmp_path / "scores.md").read_text()


CELL = """import torch
SCALE, WEIGHTS = 2, torch.tensor([1.0, 3.0])

class Block(torch.nn.Module):
    def forward(self, x):
        return SCALE * x

class Head(torch.nn.Module):
    def __init__(self, hidden_size, width=4):
        super().__init__()
        self.layers = torch.nn.Sequential(torch.nn.Linear(hidden_size, width), Block(), torch.nn.Linear(width, 2))

    def forward(self, hidden, masks):
        return self.layers(hidden)

def weighted(outputs, batch):
    return WEIGHTS[1] * outputs.loss
"""


@pytest.fixture
def notebook(monkeypatch):
    def run(cell):
        monkeypatch.setitem(sys.modules, "cells", module := ModuleType("cells"))
        exec(cell, vars(module))
        return module

    return run


@pytest.mark.parametrize(
    ("old", "new", "differs"),
    [
        ("import torch", "import torch; loss = layers = 0.3", []),
        ("= 2,", "= 5,", ["head source"]),
        ("width=4", "width=8", ["head source"]),
        ("SCALE * x", "SCALE * x.relu()", ["head source"]),
        ("3.0", "4.0", ["loss source"]),
    ],
)
def test_a_notebooks_head_and_loss_are_known_by_all_that_they_use(notebook, few, old, new, differs):
    first, second = (
        make_job("albert", few, few, {"head": (cells := notebook(cell)).Head, "loss": cells.weighted})
        for cell in (CELL, CELL.replace(old, new))
    )
    assert second.differences(first.identity) == differs


def test_a_head_whose_helper_was_edited_is_refused(fit, notebook, tmp_path):
    fit(head=notebook(CELL).Head)
    sw.Reader.load(tmp_path / "run", head=notebook(CELL).Head)
    with pytest.raises(sw.WorkbenchError, match="other logits"):
        sw.Reader.load(tmp_path / "run", head=notebook(CELL.replace("= 2,", "= 5,")).Head)


def test_a_kernel_refuses_a_file_that_was_edited_since_the_plan(few, tmp_path):
    (file := tmp_path / "mine.py").write_text(OWN)
    planned = make_job("albert", few, few, {"loss": f"{file}:small"})
    file.write_text(OWN.replace("square", "abs"))
    with (
        pytest.raises(sw.WorkbenchError, match="loss source was edited"),
        workspace(planned, tmp_path / "run", resume=False, overwrite=False) as folder,
    ):
        check_same_sources(folder, planned)
        check_same_sources(folder, make_job("albert", few, few, {"loss": f"{file}:small"}))


def test_a_loss_with_weights_or_an_empty_term_is_named(fit):
    with pytest.raises(sw.WorkbenchError, match="has weights"):
        fit(loss=torch.nn.Bilinear(1, 1, 1))
    with pytest.raises(sw.WorkbenchError, match="The term 'none' of the loss is not finite"):
        fit(loss=lambda outputs, batch: {"span": outputs.loss, "none": outputs.logits[:0].mean()})


def test_a_sweep_goes_past_a_bug_and_edited_losses_stay_apart(notebook, tiny_encoder, few, tmp_path):
    from squad_workbench.dashboards import run_list

    bug = notebook(CELL.replace("SCALE * x", "x @ x")).Head
    for cell in (CELL, CELL.replace("3.0", "4.0")):
        runs = [{"preset": "albert", "head": bug}, {"preset": "albert", "loss": notebook(cell).weighted}]
        plan = {"settings": {"encoder": tiny_encoder, "max_steps": 1}, "runs": runs}
        table = sw.sweep(plan, tmp_path, train=few, dev=sw.sample()[-8:])
        assert table["failed"].tolist() == [1, 0] and table["error"].iloc[0].startswith("RuntimeError")
    finished = {name: record for name, record in run_list._records(tmp_path).items() if record.scores}
    assert list(map(len, run_list._experiments(finished).values())) == [1, 1]
