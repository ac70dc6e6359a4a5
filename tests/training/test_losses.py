"""Losses, what is logged of them, and a sweep's write-up."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import same_predictions

import squad_workbench as sw
from squad_workbench.networks.question_model import span_loss
from squad_workbench.training import write_up
from squad_workbench.training.callbacks import Steps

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
