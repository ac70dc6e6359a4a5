import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import nbformat
import pytest
from helpers import ONE_THREAD, python, same_predictions

import squad_workbench as sw
from squad_workbench.training.jobs import make_job, workspace
from squad_workbench.training.sweeps import read_plan

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")
SETTINGS = {"train_questions": 24, "dev_questions": 11, "batch_size": 4, "learning_rate": "1e-3", "keep": "last"}


def command(out, **settings):
    overrides = [part for name, value in (SETTINGS | settings).items() for part in ("-p", name, str(value))]
    return [
        "-m",
        "squad_workbench",
        "train",
        "albert",
        "--train",
        "sample",
        "--dev",
        "sample",
        "--out",
        str(out),
        *overrides,
    ]


def test_the_parameters_cell_lists_every_setting():
    [cell] = [c for c in nbformat.read(sw.training_notebook(), 4).cells if "parameters" in c.metadata.get("tags", [])]
    exec(cell.source, names := {})
    assert set(names) - set(sw.Settings.model_fields) == {
        "__builtins__",
        "preset",
        "train",
        "dev",
        "out",
        "resume",
        "overwrite",
        "managed",
        "sweep_runs",
    }
    assert all(names[setting] is None for setting in sw.Settings.model_fields)


@pytest.mark.slow
def test_killed_and_resumed_it_reaches_the_same_weights_and_keeps_its_report(tiny_encoder, tmp_path):
    settings = {"encoder": tiny_encoder, "head": "highway", "max_steps": 80, "checkpoint_steps": 1, "eval_steps": 40}
    arguments = command(tmp_path / "run", **settings)
    with subprocess.Popen(
        [sys.executable, *arguments], env={**os.environ, **ONE_THREAD}, start_new_session=True
    ) as process:
        while process.poll() is None and not list(tmp_path.glob("run.partial/checkpoints/checkpoint-[2-9]*")):
            time.sleep(0.01)  # Once a second checkpoint is begun, the first is whole.
        for kernel in Path(f"/proc/{process.pid}/task").glob("*/children"):
            with suppress(FileNotFoundError, ProcessLookupError):
                for pid in kernel.read_text().split():
                    os.kill(int(pid), signal.SIGKILL)
        process.kill()
    assert not (tmp_path / "run").exists()

    done = python(*arguments, "--resume", "--json")
    assert done.returncode == 0, done.stderr
    assert "Resuming from step" in done.stderr and "step 80/80  dev exact" in done.stderr
    options = {"train": "sample", "dev": "sample", "out": str(tmp_path / "whole"), **SETTINGS, **settings}
    python("-c", f"import squad_workbench as sw; sw.fit('albert', **{options})")
    resumed, unbroken = sw.load_predictions(tmp_path / "run"), sw.load_predictions(tmp_path / "whole")
    assert resumed.recipe["revision"] == unbroken.recipe["revision"]
    assert json.loads(done.stdout)["f1"] == unbroken.scores["f1"]
    files = {path.name for path in (tmp_path / "run").iterdir()}
    assert files == {"run.json", "history.json", "predictions.parquet", "candidates.parquet", "model", "report.ipynb"}
    report = (tmp_path / "run" / "report.ipynb").read_text()
    assert all(part in report for part in ("highway", "How did training go?", "Answerable F1", "sw-passage"))
    code = [cell for cell in json.loads(report)["cells"] if cell["cell_type"] == "code"]
    assert all(cell["metadata"]["jupyter"]["source_hidden"] for cell in code if "= None" in "".join(cell["source"]))
    assert re.search(r'sw-gold[^>]*" style=', report)  # An untrusted notebook loses its style sheets.


@pytest.mark.slow
def test_plain_papermill_converts_text_and_refuses_a_misspelt_name(tiny_encoder, tmp_path):
    papermill = ["-m", "papermill", sw.training_notebook(), tmp_path / "report.ipynb", "-p", "out", tmp_path / "run"]
    papermill += [
        "-y",
        json.dumps({**SETTINGS, "train": "sample", "dev": "sample", "encoder": tiny_encoder, "max_steps": 1}),
    ]
    assert "Did you mean 'seed'?" in python(*papermill, "-p", "sed", 1).stderr
    done = python(*papermill, "-p", "freeze_encoder", "false", "-p", "resume", "false")
    assert done.returncode == 0, done.stderr
    settings = sw.load_predictions(tmp_path / "run").record.training["settings"]
    assert (settings["freeze_encoder"], settings["learning_rate"]) == (False, 1e-3)


@pytest.mark.slow
@pytest.mark.parametrize("launcher", ["processes", "torchrun"])
def test_two_processes_train_what_one_does(tiny_encoder, tmp_path, launcher):
    (tmp_path / "mine.py").write_text("def aux(outputs, batch):\n    return 1.5 * outputs.loss\n")
    settings = {"encoder": tiny_encoder, "encoder_dropout": 0, "max_steps": 5, "loss": f"{tmp_path}/mine.py:aux"}
    alone = sw.fit("albert", train="sample", dev="sample", out=tmp_path / "one", **SETTINGS, **settings)
    if launcher == "processes":
        done = python(*command(tmp_path / "two", **settings, processes=2))
    else:
        loopback = ["--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"]
        done = python(
            "-m", "torch.distributed.run", "--nproc-per-node", 2, *loopback, *command(tmp_path / "two", **settings)
        )
    assert done.returncode == 0, done.stderr
    together = sw.load_predictions(tmp_path / "two")
    assert list(together) == list(alone) and together.record.timing.processes == 2
    same_predictions(together, alone, 1e-2)
    assert together.record.history[0]["loss_added"] == pytest.approx(alone.record.history[0]["loss_added"], abs=1e-3)


def test_a_second_process_cannot_take_the_same_output(tmp_path):
    job, options = make_job("bidaf", "sample", "sample", {}), {"resume": True, "overwrite": True}
    with workspace(job, tmp_path / "run", **options):  # noqa: SIM117
        with pytest.raises(sw.WorkbenchError, match="Another process"), workspace(job, tmp_path / "run", **options):
            pass


@pytest.mark.slow
def test_a_sweep_goes_past_a_failure_and_skips_what_is_finished(tiny_encoder, tmp_path, capsys):
    source = "from squad_workbench.networks.heads import Linear\n\nclass Mine(Linear):\n    pass\n"
    (tmp_path / "head.py").write_text(source)
    runs = [
        {"preset": "albert", "name": "broken", "encoder": str(tmp_path), "seed": 0},
        {"preset": "albert", "name": "mine", "head": "head.py:Mine"},
    ]
    for name, part in zip(("train.json", "dev.json"), sw.sample().split(0.5), strict=True):
        sw.save_questions(part, tmp_path / name)
    plan = {
        "train": "train.json",
        "dev": "dev.json",
        "settings": {**SETTINGS, "encoder": tiny_encoder, "max_steps": 2},
        "seeds": [0, 1],
        "runs": runs,
    }
    (tmp_path / "plan.yaml").write_text(json.dumps(plan))
    table, out = sw.sweep(tmp_path / "plan.yaml", tmp_path / "out"), tmp_path / "out"
    listed = sw.list_runs(out)
    assert table[["runs", "failed"]].to_numpy().tolist() == [[0, 1], [2, 0]]
    assert table.loc["mine", ["f1", "f1_std"]].tolist() == pytest.approx([listed["f1"].mean(), listed["f1"].std()])
    head = f"{tmp_path}/head.py:Mine"
    shipped = sw.Reader.load(sw.package(out / "mine-seed0", out.with_name("shipped"), head=head), head=head)
    assert len(shipped.predict(sw.sample()[:2]).record.seen.sweep) == 3
    assert "seed" in listed and "head" not in listed and "mine-seed1" in sw.Runs(out)._page.html
    assert "[broken-seed0] Training failed: Cannot load the model" in capsys.readouterr().err
    assert "Cannot load the model" in (out / "broken-seed0.partial" / "report.ipynb").read_text()

    (tmp_path / "plan.yaml").write_text(json.dumps({**plan, "seeds": [0], "runs": runs[1:]}))
    sw.sweep(tmp_path / "plan.yaml", out)
    assert capsys.readouterr().err == "[mine-seed0] Already finished\n"
    (tmp_path / "head.py").write_text(source + "# edited\n")
    sw.sweep(tmp_path / "plan.yaml", out)
    assert len(sw.list_runs(out)) == 3


def test_the_shipped_plans_cover_every_preset_and_head():
    folder = Path(__file__).parents[2] / "experiments"
    assert {trial.preset for trial in read_plan(folder / "papers.yaml")[0]} == set(sw.presets().index) - {
        "albert-fast",
        "fine-tune",
    }
    assert len({trial.overrides["head"] for trial in read_plan(folder / "heads.yaml")[0]}) == 6


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"run": ["albert"]}, "Did you mean 'runs'"),
        ({"runs": ["albert", "albert"]}, "both be called albert"),
        ({"runs": ["albert"], "grid": {"head": "lstm"}}, "must be a list"),
        ({"runs": ["bert", {"preset": "albert", "epoch": 1}]}, "Did you mean 'epochs'"),
        ({"runs": ["albert"]}, "No train data"),
    ],
)
def test_a_bad_plan_is_refused_before_any_training(plan, message, tmp_path):
    with pytest.raises(sw.WorkbenchError, match=message):
        sw.sweep(plan, tmp_path / "out")
    assert not (tmp_path / "out").exists()
