import shutil
import warnings

import numpy as np
import pytest
import safetensors.torch
import torch
import transformers
from helpers import python, same_predictions

import squad_workbench as sw
from squad_workbench.networks.cpu import engine, fastest, int8
from squad_workbench.networks.heads import HEADS
from squad_workbench.networks.transformer import Transformer
from squad_workbench.readers.reader import network_of
from squad_workbench.training.callbacks import Steps
from squad_workbench.training.trainer import ReaderTrainer

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
OWN_HEAD = """import torch

class Gated(torch.nn.Module):
    def __init__(self, hidden_size, scale=1.0):
        super().__init__()
        self.gate = torch.nn.Parameter(torch.randn(hidden_size) * scale)
        self.output = torch.nn.Linear(hidden_size, 2)

    def forward(self, hidden, masks):
        question = (hidden * masks.question[..., None]).sum(1, keepdim=True) / masks.question.sum(1)[:, None, None]
        return self.output(hidden * (1 + self.gate * question * masks.passage[..., None]))
"""
KINDS = [*HEADS, "classifier", "bidaf", "bidaf-chars"]


@pytest.fixture
def fit(tiny_encoder, few, tmp_path):
    def fit(name="run", preset="albert", **settings):
        defaults = {"train": few, "dev": few, "max_steps": 4, "batch_size": 4, "learning_rate": 3e-3}
        network = {"hidden_size": 8} if "bidaf" in preset else {"encoder": tiny_encoder}
        return sw.fit(preset, out=tmp_path / name, **(defaults | network | settings))

    return fit


@pytest.fixture(scope="module")
def short():
    context = "Ines Varga built the tower in 1871 and Callum Roe sold the iron."
    rows = [
        ("Who built the tower?", "Ines Varga"),
        ("When was it built?", "1871"),
        ("What was sold there?", "iron"),
        ("Why?", None),
        ("How much stone?", None),
    ]
    extras = ["", " The lamp was lit.", " Three keepers lived on the rock at a time."]
    return sw.load_questions(
        [{"question": q, "context": context + more, "answer": a} for q, a in rows for more in extras]
    )


@pytest.fixture(scope="module")
def overfitted(tiny_encoder, short, tmp_path_factory):
    folder = tmp_path_factory.mktemp("overfitted")
    shared = {
        "train": short,
        "dev": short,
        "max_steps": 120,
        "eval_steps": 120,
        "batch_size": 15,
        "learning_rate": 5e-3,
    }
    for kind in KINDS:
        if "bidaf" in kind:
            sw.fit(kind, out=folder / kind, **shared, hidden_size=12, optimizer="adamw", dropout=0)
        else:
            named = {} if kind == "classifier" else {"head": kind}
            sw.fit(
                "albert" if named else kind,
                out=folder / kind,
                **shared,
                **named,
                encoder=tiny_encoder,
                encoder_dropout=0,
            )
    code = """import sys, squad_workbench as sw
for kind in sys.argv[2:]:
    sw.predict(f"{sys.argv[1]}/{kind}", f"{sys.argv[1]}/short.json", f"{sys.argv[1]}/{kind}-again")"""
    sw.save_questions(short, folder / "short.json")
    done = python("-c", code, folder, *KINDS)
    assert done.returncode == 0, done.stderr
    return folder


@pytest.mark.parametrize("kind", KINDS)
def test_it_overfits_and_predicts_the_same_in_a_new_process_and_alone(kind, overfitted, short):
    run, again = sw.load_predictions(overfitted / kind), sw.load_predictions(overfitted / f"{kind}-again")
    assert sw.evaluate(short, run)["f1"] == 100
    reader = sw.Reader.load(overfitted / kind)
    for other in [again, *(reader.predict(short[n : n + 1], progress=False) for n in (0, 3, 10))]:
        assert np.allclose(
            other.table["null_probability"], run.table["null_probability"][list(other)], rtol=1e-3, atol=1e-9
        )
        if kind != "classifier":
            same_predictions(other, run.subset(other), 1e-3)


@pytest.mark.parametrize("kind", ["linear", "bilstm", "classifier", "bidaf-chars"])
@pytest.mark.parametrize("method", ["gradient", "occlusion"])
def test_every_kind_of_reader_can_be_explained(kind, method, overfitted, short):
    table = sw.explain(overfitted / kind, short[0].question, short[0].context, method=method)
    assert (table.groupby("part")["importance"].apply(lambda values: values.abs().max()) > 0).all()
    if kind != "classifier":
        assert table["word"][[table["start_probability"].idxmax(), table["end_probability"].idxmax()]].tolist() == [
            "Ines",
            "Varga",
        ]


def test_bidaf_reads_a_passage_of_any_length(overfitted):
    run = sw.Reader.load(overfitted / "bidaf-chars").predict(
        [{"question": "When?", "context": "tower " * 3000}], progress=False
    )
    assert run.table["windows"].item() > 10 and len(run.candidates) == 20


def test_only_the_linear_head_loads_in_plain_transformers(overfitted, short):
    folder = overfitted / "linear" / "model"
    inputs = transformers.AutoTokenizer.from_pretrained(folder)(
        short[3].question, short[3].context, return_tensors="pt"
    )
    network, report = transformers.AutoModelForQuestionAnswering.from_pretrained(folder, output_loading_info=True)
    assert not report["missing_keys"] and not report["unexpected_keys"]
    assert inputs.tokens()[network(**inputs).start_logits.argmax()] == "1871"
    with pytest.raises(OSError, match="no file named"):
        transformers.AutoModelForQuestionAnswering.from_pretrained(overfitted / "highway" / "model")


@pytest.mark.parametrize("head", ["linear", "highway"])
def test_training_can_start_from_a_trained_reader(head, overfitted, short, fit):
    run = fit(encoder=overfitted / head, head=head, train=short, dev=short, max_steps=1, learning_rate=1e-9)
    same_predictions(run, sw.load_predictions(overfitted / head), 1e-3)


def test_a_training_run_can_be_moved(overfitted, short, tmp_path):
    shutil.copytree(overfitted / "lstm", tmp_path / "moved")
    run = sw.Reader.load(tmp_path / "moved").predict(short, progress=False)
    assert run.recipe["model"] == str(tmp_path / "moved" / "model") and sw.evaluate(short, run)["f1"] == 100


def test_your_own_head_is_seeded_and_must_be_named_again(fit, few, tmp_path):
    (file := tmp_path / "head.py").write_text(OWN_HEAD)
    head = f"{file}:Gated"
    run, again = (fit(name, head=head, head_options={"scale": 0.5}) for name in ("run", "again"))
    assert run.recipe["revision"] == again.recipe["revision"]
    same_predictions(sw.Reader.load(tmp_path / "run", head=head).predict(few, progress=False), run)
    file.write_text(f"{OWN_HEAD}\nopen({str(tmp_path / 'ran')!r}, 'w').close()")
    with pytest.raises(sw.WorkbenchError, match="never executes stored code"):
        sw.Reader.load(tmp_path / "run")
    assert not (tmp_path / "ran").exists()
    with warnings.catch_warnings(action="error"):  # The file has changed, but not what the head computes.
        same_predictions(sw.Reader.load(tmp_path / "run", head=head).predict(few, progress=False), run)
    file.write_text(OWN_HEAD.replace("(1 + self", "(2 + self"))
    with pytest.raises(sw.WorkbenchError, match="now gives other logits"):
        sw.Reader.load(tmp_path / "run", head=head)


def test_a_head_that_is_a_class(fit, few, tmp_path):
    exec(OWN_HEAD, notebook := {"__name__": "notebook"})
    run = fit(head=notebook["Gated"])
    same_predictions(sw.Reader.load(tmp_path / "run", head=notebook["Gated"]).predict(few, progress=False), run)


@pytest.mark.parametrize("preset", ["albert", "bidaf"])
@pytest.mark.parametrize("stop", [3, 5, 8])
def test_resuming_reaches_the_same_weights(fit, monkeypatch, tmp_path, preset, stop):
    """An epoch is two steps, so these stop after a checkpoint at its end, in its middle, and at the very end."""
    settings = {
        "preset": preset,
        "max_steps": 7,
        "batch_size": 3,
        "gradient_accumulation": 2,
        "checkpoint_steps": 3,
        "eval_steps": 2 if stop == 3 else 9,
        "keep": "last",
    }
    unbroken, begin = fit("unbroken", **settings), Steps.on_step_begin

    def interrupt(self, args, state, control, **kwargs):
        if state.global_step + 1 == stop or stop == 8 == state.global_step + 1 + control.should_training_stop:
            raise KeyboardInterrupt
        begin(self, args, state, control)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Steps, "on_train_end" if stop == 8 else "on_step_begin", interrupt)
        fit(**settings)
    checkpoints = tmp_path / "run.partial" / "checkpoints"
    assert 1 <= len(list(checkpoints.iterdir())) <= 2 and not (tmp_path / "run").exists()
    (checkpoints / "checkpoint-99").mkdir()
    (checkpoints / "checkpoint-99" / "trainer_state.json").write_text('{"global_st')
    for killed_while_saving in ("checkpoints/checkpoint-97", "checkpoints/checkpoint-98", "model"):
        (checkpoints.parent / killed_while_saving).mkdir(exist_ok=True)
    for killed_while_saving in ("checkpoints/checkpoint-98", "checkpoints/checkpoint-99", "model"):
        (checkpoints.parent / killed_while_saving / ".tmp6THSrH").write_bytes(b"half of the weights")
    (checkpoints.parent / ".progress.json.0a1b2c3d").write_text('{"trai')
    (checkpoints.parent / "report.ipynb").write_text('{\n "cells": [' if stop == 3 else "")
    with pytest.raises(sw.WorkbenchError, match="Add resume=True"):
        fit(**settings)
    with pytest.raises(sw.WorkbenchError, match="different seed"):
        fit(**settings, resume=True, seed=1)
    assert fit(**settings, resume=True).recipe["revision"] == unbroken.recipe["revision"]
    assert not [path for left in (".*", "checkpoints", "report*") for path in (tmp_path / "run").rglob(left)]


def test_an_fp16_checkpoint_with_gamma_and_beta_trains_in_fp32_and_resumes(fit, tiny_encoder, monkeypatch, tmp_path):
    old = shutil.copytree(tiny_encoder, tmp_path / "old")
    transformers.AutoConfig.from_pretrained(old, dtype="float16").save_pretrained(old)
    weights = safetensors.torch.load_file(old / "model.safetensors")
    renamed = {n.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): w for n, w in weights.items()}
    safetensors.torch.save_file(
        {name: (1.5 * weight).half() for name, weight in renamed.items()}, old / "model.safetensors"
    )
    settings = {"encoder": old, "checkpoint_steps": 2, "keep": "last"}
    unbroken, begin = fit("unbroken", **settings), Steps.on_step_begin
    saved = safetensors.torch.load_file(tmp_path / "unbroken" / "model" / "model.safetensors")
    assert {weight.dtype for weight in saved.values()} == {torch.float32}
    assert saved["bert.embeddings.LayerNorm.weight"].mean() == pytest.approx(1.5, abs=0.05)

    def interrupt(self, args, state, control, **kwargs):
        if state.global_step == 3:
            raise KeyboardInterrupt
        begin(self, args, state, control)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Steps, "on_step_begin", interrupt)
        fit(**settings)
    assert fit(**settings, resume=True).recipe["revision"] == unbroken.recipe["revision"]


def test_the_best_weights_are_kept(fit, few, monkeypatch):
    from squad_workbench.training import trainer

    scores, summary = iter([10, 30, 20, 5]), trainer.summary
    monkeypatch.setattr(trainer, "summary", lambda scored: summary(scored) | {"f1": next(scores)})
    best = fit(eval_steps=1, keep="best", schedule="constant")
    monkeypatch.undo()
    assert best.record.training["kept_step"] == 2
    assert best.recipe["revision"] == fit("short", max_steps=2, schedule="constant").recipe["revision"]


def test_a_time_limit_ends_training_with_a_whole_run(fit):
    assert fit(max_steps=300, max_minutes=1e-9).record.training["kept_step"] == 3


def test_a_diverging_loss_stops_training(fit):
    with pytest.raises(sw.WorkbenchError, match="not finite at step"):
        fit(learning_rate=1e30, max_steps=20)


@pytest.mark.parametrize(("preset", "message"), [("albert", "abstains on 100%"), ("classifier", "nearly one class")])
def test_a_collapsed_model_gets_a_warning(fit, few, preset, message):
    with pytest.warns(sw.WorkbenchWarning, match=message):
        fit(preset=preset, train=few.filter(lambda question: not question.answerable), max_steps=15, eval_steps=15)


def test_overlap_of_train_and_dev_gets_a_warning(fit, few):
    with pytest.warns(sw.WorkbenchWarning, match="1 passages are in both"):
        fit()
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit("apart", dev=sw.sample()[20:24])
    assert not [warning for warning in caught if "in both" in str(warning.message)]


def test_a_frozen_encoder_runs_once_for_all_heads_within_its_bound(fit, few, monkeypatch, tmp_path):
    encoded, encode = [], Transformer.__call__
    monkeypatch.setattr(Transformer, "__call__", lambda self, b: encoded.append(len(b["input_ids"])) or encode(self, b))
    monkeypatch.setenv("SQUAD_WORKBENCH_CACHE", str(tmp_path / "roomy"))
    cached = {head: fit(head, head=head, freeze_encoder=True, max_steps=9) for head in ("linear", "bilstm")}
    again = fit("again", freeze_encoder=True, max_steps=9, seed=1)
    assert sum(encoded) == 2 * len(few)  # Once rounded, and once exactly for the linear head's own answers.
    same_predictions(sw.Reader.load(tmp_path / "again").predict(few, progress=False), again)
    same_predictions(sw.Reader.load(tmp_path / "bilstm").predict(few, progress=False), cached["bilstm"], 1e-2)

    monkeypatch.setenv("SQUAD_WORKBENCH_CACHE", str(tmp_path / "tight"))
    encoded.clear()
    bounded = fit("bounded", freeze_encoder=True, max_steps=9, cache_gb=100_000 / 1e9)
    assert (
        len(few) < sum(encoded) < 7 * len(few)
        and sum(f.stat().st_size for f in tmp_path.glob("tight/states/*")) < 120_000
    )
    same_predictions(bounded, cached["linear"], 1e-2)


@pytest.mark.skipif(not int8.FIXED_SCALES.is_installed, reason="Needs OpenVINO, on x86")
@pytest.mark.parametrize("head", ["linear", "highway"])
def test_a_frozen_encoder_reads_the_dev_set_on_the_engine(fit, head, monkeypatch, tmp_path):
    read, call, dev = [], engine.Engine.__call__, sw.sample()[20:120]
    monkeypatch.setattr(engine.Engine, "__call__", lambda self, *window: read.append(1) or call(self, *window))
    monkeypatch.setenv("SQUAD_WORKBENCH_CACHE", str(tmp_path / "cache"))
    with monkeypatch.context() as small:
        small.setattr(fastest, "FEWEST_WEIGHTS", 0)
        small.setattr(engine, "TOKENS_BEFORE_CONVERTING", 0)
        run = fit(head, head=head, freeze_encoder=True, max_steps=2, eval_steps=2, dev=dev)
    assert len(read) >= len(dev)
    same_predictions(sw.Reader.load(tmp_path / head).predict(dev, progress=False), run, 1e-2)


def test_an_lstm_head_predicts_in_large_batches_and_answers_as_it_does_alone(fit, tmp_path):
    fit("bilstm", head="bilstm", max_steps=2)
    reader, questions, sizes = sw.Reader.load(tmp_path / "bilstm"), sw.sample()[:40], []
    network_of(reader).head.register_forward_pre_hook(lambda head, inputs: sizes.append(len(inputs[0])))
    run = reader.predict(questions, progress=False)
    assert max(sizes) >= 20
    for question in questions[::8]:
        alone = reader.answer(question.question, question.context)
        assert alone.null_odds == pytest.approx(run[question.id].null_odds, abs=1e-4)


def test_only_the_training_data_is_augmented(fit, few, wordnet):
    run = fit(preset="albert-augmented", wordnet=wordnet)
    assert run.record.training["windows"] == 2 * len(few) and list(run) == few.ids


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"learning_rte": 1}, "Did you mean 'learning_rate'"),
        ({"epochs": "many"}, "epochs cannot be 'many'"),
        ({"head": "bilstn"}, "Did you mean 'bilstm'"),
        ({"head": "absent.py:Head"}, "absent.py"),
        ({"loss": "answerable"}, "Did you mean 'answerability'"),
        ({"loss": "answerability", "loss_options": {"wait": 1}}, "unexpected keyword argument 'wait'"),
        ({"loss_options": {"weight": 1}}, "needs a loss"),
        ({"loss": lambda outputs, batch: outputs.start_logits.sum(1)}, r"shape \(4,\)"),
        ({"loss": lambda outputs, batch: outputs.loss.detach()}, "nothing would be learnt"),
        ({"loss": lambda outputs, batch: batch["spam"]}, "The loss raised KeyError"),
        ({"layers": 2}, "unexpected keyword argument 'layers'"),
        ({"glove": "x.txt"}, "does not apply"),
        ({"processes": 3}, "multiple of processes"),
        ({"report_to": "abacus"}, "abacus"),
        ({"dev": [{"question": "?", "context": "x"}]}, "no labelled questions"),
    ],
)
def test_bad_settings_are_refused(fit, tmp_path, settings, message):
    with pytest.raises(sw.WorkbenchError, match=message):
        fit(**settings)
    assert not (tmp_path / "run").exists()


def test_presets_hold_the_papers_settings():
    assert len(sw.presets()) == 18
    for name in sw.presets().index:
        unusual = {"albert-fast": 96, "classifier-large": 3, "bidaf": 64, "bidaf-chars": 64, "fine-tune": 4}
        assert sw.preset(name).batch_size == unusual.get(name, 6)
    assert (sw.preset("albert").learning_rate, sw.preset("albert-highway").epochs) == (3e-5, 3)


def test_an_lstm_whose_weights_share_one_buffer_trains_and_saves(fit, few, tmp_path, monkeypatch):
    """That is how cuDNN lays them out on a GPU."""
    train = ReaderTrainer.train

    def flattened(trainer, **options):
        for lstm in (module for module in trainer.with_loss.modules() if isinstance(module, torch.nn.LSTM)):
            torch.nn.utils.vector_to_parameters(
                torch.nn.utils.parameters_to_vector(lstm.parameters()), lstm.parameters()
            )
        return train(trainer, **options)

    monkeypatch.setattr(ReaderTrainer, "train", flattened)
    same_predictions(fit(preset="bidaf"), sw.Reader.load(tmp_path / "run").predict(few, progress=False))


@pytest.mark.parametrize(
    "settings", [{"precision": "bf16"}, {"freeze_encoder": True}, {"keep": "best", "eval_steps": 1}]
)
def test_the_stored_answers_are_those_of_the_saved_model_and_its_package(fit, tmp_path, settings):
    dev = sw.sample()[-20:]
    run = fit(dev=dev, **settings)
    sw.package(tmp_path / "run", tmp_path / "package")
    for source in ("run", "package"):
        same_predictions(sw.Reader.load(tmp_path / source).predict(dev, progress=False), run, 1e-5)


def test_keeping_the_best_is_tuning_on_the_questions_that_were_watched(fit, tmp_path):
    dev, fresh = sw.sample()[-40:], sw.sample()[100:120]
    assert "held_out_f1" in fit("last", dev=dev, eval_steps=1).scores
    best = fit("best", dev=dev, eval_steps=1, keep="best")
    assert "held_out_f1" not in best.scores and "no held-out score" in best.scores["warnings"][-1]
    reader = sw.Reader.load(tmp_path / "best")
    assert sw.evaluate(dev, reader.predict(dev, progress=False))["seen"] == len(dev)
    assert "seen" not in sw.evaluate(fresh, reader.predict(fresh, progress=False))
    assert "held_out_f1" not in fit("child", dev=dev, encoder=tmp_path / "best").scores
    watched = {question.context for question in dev.sample(1)}
    partly = fit("partly", dev=dev, eval_steps=1, keep="best", eval_questions=1)
    assert partly.scores["held_out_total"] == sum(question.context not in watched for question in dev) > 0
