import json
import sys
from http.server import BaseHTTPRequestHandler

import pytest
import torch
from helpers import python, serving

import squad_workbench as sw
from squad_workbench.networks import store
from squad_workbench.training import checkup


@pytest.mark.slow
def test_every_check_passes_without_the_hub_and_leaves_no_files(tmp_path):
    asked = []

    class Hub(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with serving(Hub) as url:
        environment = {"HF_ENDPOINT": url, "SQUAD_WORKBENCH_CACHE": str(tmp_path / "cache")}
        done = python("-m", "squad_workbench", "doctor", "--device", "cpu", "--json", env=environment, cwd=tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    found = json.loads(done.stdout)
    assert (found["device"], found["precision"], found["failed"]) == ("cpu", "fp32", [])
    assert {"linear head", "classifier", "BiDAF", "int8", "training notebook"} <= set(found["checks"])
    assert not asked and not list(tmp_path.iterdir())


def test_a_fault_is_named_and_the_other_checks_go_on(monkeypatch):
    checks, load = checkup._checks, store.load_weights
    kept = ("highway head", "linear head")
    monkeypatch.setattr(checkup, "_checks", lambda *a, **k: {n: c for n, c in checks(*a, **k).items() if n in kept})

    def lose_the_head(model, path):
        load(model, path)
        torch.nn.init.zeros_(model.head.output.weight)

    monkeypatch.setattr(store, "load_weights", lose_the_head)
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    found = sw.doctor(device="cpu", precision="bf16")
    assert found["failed"] == ["highway head"] and "after reloading" in found["checks"]["highway head"]
    assert found["precision"] == "bf16" and "Loss" in found["checks"]["linear head"]
    assert "[int8]" in found["missing"]["int8"]
