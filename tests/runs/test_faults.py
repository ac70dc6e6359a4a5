"""A full disk, Ctrl-C, kill -9, a second process, and files made to run code."""

import json
import os
import pickle
import shutil
from pathlib import Path

import pandas as pd
import pytest
import torch
from helpers import noisy, python, same_predictions

import squad_workbench as sw
from squad_workbench.networks import inference
from squad_workbench.readers.reader import network_of
from squad_workbench.storage.outputs import locked

KILLED = """
import os, pathlib, sys, squad_workbench as sw
new, calls = sw.load_predictions({"1": "new"}), []
def dying(original):
    def call(*args, **kwargs):
        calls.append(1)
        if len(calls) == stop:
            os.kill(os.getpid(), 9)
        return original(*args, **kwargs)
    return call
pathlib.Path.write_text, pathlib.Path.rename = dying(pathlib.Path.write_text), dying(pathlib.Path.rename)
stop = int(sys.argv[2])
new.save(sys.argv[1], overwrite=True)
"""


@pytest.mark.parametrize("moment", [1, 2, 3])
def test_killed_while_replacing_a_run_the_old_one_is_still_whole(tmp_path, moment):
    sw.load_predictions({"1": "old"}).save(tmp_path / "run")
    assert python("-c", KILLED, tmp_path / "run", moment).returncode == -9
    [visible] = tmp_path.glob("[!.]*")
    assert sw.load_predictions(visible)["1"].text == "old" and (visible.name == "run") == (moment < 3)


@pytest.mark.slow
def test_a_disk_that_fills_stops_training_clearly_and_it_resumes(tmp_path, tiny_encoder):
    code = f"""
import resource, signal, squad_workbench as sw
options = dict(train=sw.sample()[:4], dev=sw.sample()[-2:], out="run", encoder={tiny_encoder!r}, max_steps=2)
fit = sw.fit
resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, -1))
try:
    fit("albert", **options)
except sw.WorkbenchError as error:
    print(error, sorted(__import__("os").listdir()))
resource.setrlimit(resource.RLIMIT_FSIZE, (-1, -1))
print(len(fit("albert", **options, resume=True)))"""
    done = python("-c", code, cwd=tmp_path)
    assert "If the disk is full" in done.stdout and done.stdout.endswith("['run.partial']\n2\n"), done.stderr


@pytest.fixture
def chunks(monkeypatch):
    """The sizes of the chunks that were predicted. The third ever is interrupted."""
    sizes, predicted = [], inference._predicted

    def counted(runner, questions):
        sizes.append(len(questions))
        if len(sizes) == 3:
            raise KeyboardInterrupt
        return predicted(runner, questions)

    monkeypatch.setitem(inference.SIZES, "cpu", (1024, 30_000))
    monkeypatch.setattr(inference, "_predicted", counted)
    return sizes


@pytest.mark.parametrize("change", ["nothing", "a damaged part", "options"])
def test_an_interrupted_prediction_goes_on_where_it_stopped(tmp_path, tiny_reader, tiny_run, chunks, change):
    with pytest.raises(KeyboardInterrupt):
        sw.predict(tiny_reader, "sample", tmp_path / "run")
    with pytest.raises(sw.WorkbenchError, match="unfinished"):
        sw.load_predictions(tmp_path / "run.partial")
    assert not (tmp_path / "run").exists()
    if change == "a damaged part":
        for part in (tmp_path / "run.partial" / "parts").iterdir():
            part.write_bytes(part.read_bytes()[:100])
    run = sw.predict(tiny_reader, "sample", tmp_path / "run", **({"n_best": 21} if change == "options" else {}))
    assert sum(chunks[3:]) == len(run) - (sum(chunks[:2]) if change == "nothing" else 0)
    same_predictions(sw.load_predictions(tmp_path / "run"), tiny_run)
    assert run.table.dtypes.equals(tiny_run.table.dtypes) and [path.name for path in tmp_path.iterdir()] == ["run"]


def test_a_second_prediction_cannot_take_the_same_output(tmp_path, tiny_reader):
    (tmp_path / "run.partial").mkdir()
    with locked(tmp_path / "run.partial", "owner", 0), pytest.raises(sw.WorkbenchError, match="Another process"):
        sw.predict(tiny_reader, "sample", tmp_path / "run")


@pytest.mark.parametrize(
    "damage",
    [
        {"recipe": {"inputs": 3}},
        {"recipe": {"step": {}, "inputs": [{"model": 7}]}},
        {"scores": []},
        {"questions": {"count": 5}},
    ],
)
def test_a_run_with_damaged_parts_is_called_damaged(tmp_path, damage):
    file = noisy(0).save(tmp_path / "run") / "run.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | damage | {"checksum": None}))
    with pytest.raises(sw.WorkbenchError, match="is damaged"):
        sw.load_predictions(tmp_path / "run")


def test_a_foreign_table_in_a_run_is_called_damaged(tmp_path):
    pd.DataFrame({"x": [1]}).to_parquet(noisy(0).save(tmp_path / "run") / "predictions.parquet")
    with pytest.raises(sw.WorkbenchError, match="is damaged"):
        sw.load_predictions(tmp_path / "run")


class Payload:
    def __init__(self, marker):
        self.marker = marker

    def __reduce__(self):
        return os.mkdir, (str(self.marker),)


@pytest.fixture
def model(tmp_path, tiny_reader):
    yield Path(shutil.copytree(tiny_reader, tmp_path / "model"))
    assert not (tmp_path / "ran").exists()


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def test_pickled_weights_run_no_code(model):
    pickle.loads(pickle.dumps(Payload(model.parent / "works")))
    assert (model.parent / "works").exists()
    (model / "model.safetensors").unlink()
    torch.save({"weight": Payload(model.parent / "ran")}, model / "pytorch_model.bin")
    with pytest.raises(sw.WorkbenchError, match="Cannot load the model"):
        sw.Reader.load(model)


def test_code_beside_a_model_is_never_run(model):
    (model / "own.py").write_text(f"import os; os.mkdir({str(model.parent / 'ran')!r})")
    classes = dict.fromkeys(["AutoConfig", "AutoModelForQuestionAnswering"], "own.Own")
    edit(model / "config.json", model_type="own", auto_map=classes)
    with pytest.raises(sw.WorkbenchError, match="custom code"):
        sw.Reader.load(model)


def test_a_stored_attention_kernel_is_not_fetched(model):
    edit(model / "config.json", attn_implementation="someone/kernel")
    assert network_of(sw.Reader.load(model)).network.config._attn_implementation == "sdpa"


def test_a_stored_head_is_not_imported(tmp_path):
    run = Path(shutil.copytree(Path(__file__).parent / "format-1" / "highway", tmp_path / "run"))
    (run / "head.py").write_text(f"import os; os.mkdir({str(tmp_path / 'ran')!r})")
    network = json.loads((run / "model" / "reader.json").read_text())["network"]
    edit(run / "model" / "reader.json", network=network | {"head": f"{run / 'head.py'}:Head"})
    with pytest.raises(sw.WorkbenchError, match="never executes stored code"):
        sw.Reader.load(run)
    assert not (tmp_path / "ran").exists()
