"""Windows, Apple's GPU, a T4, an H100 and a machine with several GPUs, each imitated on a CPU."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import nbformat
import psutil
import pytest
import torch
from helpers import python, same_predictions

import squad_workbench as sw
from squad_workbench.networks import devices
from squad_workbench.networks.transformer import Transformer
from squad_workbench.training import sweeps
from squad_workbench.training.notebook_runs import execute
from squad_workbench.training.trainer import ReaderTrainer, _arguments

pytestmark = pytest.mark.filterwarnings("ignore::squad_workbench.WorkbenchWarning")


@pytest.fixture
def fit(tiny_encoder, few, tmp_path):
    def fit(name="run", **settings):
        defaults = {"encoder": tiny_encoder, "max_steps": 2, "batch_size": 4, "learning_rate": 3e-3, "keep": "last"}
        return sw.fit("albert", train=few[:4], dev=few[:4], out=tmp_path / name, **defaults | settings)

    return fit


def around_the_network(monkeypatch, wrapper):
    through = Transformer.plain
    monkeypatch.setattr(Transformer, "plain", lambda model, batch: wrapper(through(model, batch)))


def test_no_file_is_open_in_a_folder_when_it_is_renamed(fit, monkeypatch):
    """Windows refuses such a rename."""
    renamed = []

    def strict(rename):
        def checked(source, *args, **kwargs):
            renamed.append(Path(source).name)
            if any(Path(source).resolve() in Path(file.path).parents for file in psutil.Process().open_files()):
                raise PermissionError(13, "The process cannot access the file", source)
            return rename(source, *args, **kwargs)

        return checked

    monkeypatch.setattr(os, "rename", strict(os.rename))
    monkeypatch.setattr(os, "replace", strict(os.replace))
    fit()
    assert "run.partial" in renamed


def test_a_copy_to_mps_is_waited_for():
    copies = []
    tensor = SimpleNamespace(to=lambda device, non_blocking=False: copies.append((device.type, non_blocking)))
    tensor.pin_memory = lambda: tensor
    for device in ("mps", "cuda"):
        devices.to_device({"input_ids": tensor}, torch.device(device))
    assert copies == [("mps", False), ("cuda", True)]


def test_trainer_is_left_to_take_mps(tmp_path):
    arguments = _arguments(sw.Settings(device="mps"), tmp_path, 1, torch.device("mps"), "fp32")
    assert not arguments.use_cpu and not arguments.dataloader_pin_memory


def test_mps_running_out_of_memory_is_met_as_on_cuda(fit, monkeypatch):
    def limited(states):
        if len(states) > 1:
            raise RuntimeError("MPS backend out of memory (MPS allocated: 9 GB)")
        return states

    around_the_network(monkeypatch, limited)
    with pytest.warns(sw.WorkbenchWarning, match="in 4 pieces"):
        fit()


@pytest.mark.parametrize(("capability", "precision"), [((6, 0), "fp32"), ((7, 5), "fp16"), ((9, 0), "bf16")])
def test_each_gpu_gets_its_fastest_precision(capability, precision, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: capability)
    monkeypatch.setattr(devices, "_usable_device", torch.device)
    assert devices.choose_device(None, None) == (torch.device("cuda"), precision)


def test_fp16_scales_the_loss_and_skips_a_step_that_overflows(fit, few, monkeypatch, tmp_path):
    train, scalers = ReaderTrainer.train, []

    def from_too_high_a_scale(trainer, **options):
        scalers.append(trainer.accelerator.scaler)
        trainer.accelerator.scaler._init_scale = 2.0**20
        return train(trainer, **options)

    monkeypatch.setattr(ReaderTrainer, "train", from_too_high_a_scale)
    run = fit(precision="fp16", head="lstm", max_steps=16, eval_steps=16, encoder_dropout=0, dropout=0)
    logs = [log for log in run.record.history if "loss" in log]
    assert "grad_norm" not in logs[0] and logs[1]["loss"] == pytest.approx(logs[0]["loss"], abs=1e-3)
    assert 1 < scalers[0].get_scale() < 2**20 and logs[-1]["loss"] < logs[0]["loss"] - 0.1
    assert "Infinity" not in json.dumps(run.record.history) and run.record.timing.precision == "fp16"
    same_predictions(sw.Reader.load(tmp_path / "run").predict(few[:4], progress=False), run)


def test_a_reader_that_overflows_in_fp16_goes_on_in_fp32(tiny_reader, tiny_run, few, monkeypatch):
    around_the_network(monkeypatch, lambda logits: logits * 2.0**20 / 2.0**20)
    with pytest.warns(sw.WorkbenchWarning, match="overflowed in fp16"):
        run = sw.Reader.load(tiny_reader, precision="fp16").predict(few, progress=False)
    same_predictions(run, tiny_run.subset(few.ids))


def test_cudnn_attention_comes_back_when_the_last_of_two_threads_leaves():
    first, second = devices.attention_for_any_shape(), devices.attention_for_any_shape()
    first.__enter__(), second.__enter__(), first.__exit__(None, None, None)
    assert not torch.backends.cuda.cudnn_sdp_enabled()
    second.__exit__(None, None, None)
    assert torch.backends.cuda.cudnn_sdp_enabled()


def test_cudnn_attention_is_off_while_a_model_runs(fit, monkeypatch):
    seen = set()
    around_the_network(
        monkeypatch, lambda states: seen.add((states.shape[1] > 50, torch.backends.cuda.cudnn_sdp_enabled())) or states
    )
    fit()
    real_windows = {enabled for is_long, enabled in seen if is_long}
    assert real_windows == {False} and torch.backends.cuda.cudnn_sdp_enabled()


def test_a_sweep_takes_the_gpus_that_cuda_sees_whatever_nvidia_smis_order(monkeypatch):
    report = "GPU-slow, 4, 16000\nGPU-busy, 61000, 81559\nGPU-fast, 4, 81559\n"
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "0,GPU-bu")  # CUDA counts the fastest first.
    visible = [SimpleNamespace(uuid="fast"), SimpleNamespace(uuid="busy")]
    monkeypatch.setattr(sweeps.shutil, "which", lambda name: name)
    monkeypatch.setattr(subprocess, "run", lambda *args, **kwargs: SimpleNamespace(stdout=report))
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(visible))
    monkeypatch.setattr(torch.cuda, "get_device_properties", visible.__getitem__)
    assert sweeps.free_gpus() == ["GPU-fast"]


SLOW_TO_FINISH = """
import time
kernel = get_ipython().kernel
reply = kernel.shell_handlers["kernel_info_request"]

async def reply_and_linger(*args):
    await reply(*args)
    time.sleep(2)

kernel.shell_handlers["kernel_info_request"] = reply_and_linger
"""


def test_a_notebook_that_succeeds_says_nothing_of_an_interrupt_and_takes_any_path(tmp_path, capfd):
    folder = tmp_path / "albert{v2} [a] {0"
    folder.mkdir()
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(SLOW_TO_FINISH)])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python", "language": "python"}
    nbformat.write(notebook, folder / "train.ipynb")
    execute(folder / "train.ipynb", folder / "report.ipynb", {}, {}, sys.stderr)
    assert nbformat.read(folder / "report.ipynb", 4).cells[0].execution_count == 1
    assert "KeyboardInterrupt" not in capfd.readouterr().err


@pytest.mark.slow
def test_every_kind_of_model_runs_offline_on_a_pretend_gpu():
    tests = Path(__file__).with_name("on_pretend_gpu.py")
    done = python("-m", "pytest", "-q", "-p", "no:cacheprovider", tests, env={"HF_HUB_OFFLINE": "1"})
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]


def test_a_gpu_that_this_build_of_torch_lacks_is_refused_with_the_cause(monkeypatch):
    def launch(number):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda: (7, 0))
    monkeypatch.setattr(torch, "ones", lambda *args, **kwargs: SimpleNamespace(add=launch))
    with pytest.raises(sw.WorkbenchError, match=r"compute capability 7\.0"):
        devices.choose_device(None, None)


@pytest.mark.parametrize(("chosen", "expected"), [(None, [2]), ("16", [])])
def test_threads_keep_to_a_containers_quota_unless_the_user_chose(monkeypatch, chosen, expected):
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 64)
    monkeypatch.setattr(torch, "set_num_threads", (counts := []).append)
    monkeypatch.setenv("OMP_NUM_THREADS", chosen) if chosen else monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    devices._keep_to_the_quota.cache_clear()
    devices.choose_device("cpu", None)
    assert counts == expected
