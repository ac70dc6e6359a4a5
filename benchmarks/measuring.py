"""Measuring. Ratios of times taken in turn, peak memory, and the machine's own limit."""

import math
import os
import pickle
import platform
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from squad_workbench.exceptions import WorkbenchError
from squad_workbench.questions.questions import Questions
from squad_workbench.scoring.scored import Floats

Results = list[dict[str, Any]]


# A machine's speed drifts, so the contenders run in turn, several times, and each round gives its own ratio.
def in_turn(contenders: Mapping[str, Callable[[], object]], rounds: int, rest: float = 0) -> dict[str, Floats]:
    """Each contender's seconds in each round. Each starts after `rest` seconds, which are not counted."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(rounds):
        for name, work in contenders.items():
            time.sleep(rest)
            began = time.perf_counter()
            work()
            seconds[name].append(time.perf_counter() - began)
    return {name: np.array(times) for name, times in seconds.items()}


# A result is one row of the benchmark's table: the median of the rounds, and their range.
def result(work: str, values: ArrayLike, unit: str, remark: str = "") -> dict[str, Any]:
    lowest, median, highest = np.percentile(np.asarray(values, dtype=float), [0, 50, 100]).tolist()
    summary = {"median": median, "lowest": lowest, "highest": highest}
    return {"work": work, **summary, "unit": unit, "remark": remark}


# Memory is the peak resident size of a fresh process that does only the work in question, with Python and its libraries
# included.
def _peak_gb() -> float:
    if sys.platform == "linux":  # There, getrusage also counts the parent's peak.
        return int(Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]) * 1024 / 1e9
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e9


# The call goes to the new process in a private file, and its result comes back in the same one.
def _serve() -> None:
    file = Path(sys.argv[1])
    function, arguments = pickle.loads(file.read_bytes())
    file.write_bytes(pickle.dumps((function(*arguments), _peak_gb())))


def in_new_process(function: Callable[..., Any], *arguments: Any) -> tuple[Any, float]:
    """What `function` returns in a new process, and that process's peak memory in GB."""
    with tempfile.TemporaryDirectory() as private:
        file = Path(private) / "call"
        file.write_bytes(pickle.dumps((function, arguments)))
        command = [sys.executable, "-c", "from benchmarks.measuring import _serve; _serve()", str(file)]
        done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[1])
        if done.returncode != 0:
            raise WorkbenchError(f"The benchmark {function.__name__} failed: {done.stderr.strip()[-300:]}")
        value, peak = pickle.loads(file.read_bytes())
    return value, peak


# The limit on any reader's speed is how fast the machine multiplies matrices. This is the best rate over several sizes
# of square product.
def matmul_peak(device: str, precision: str) -> float:
    """Floating-point operations a second."""
    import torch

    def rate(size: int) -> float:
        matrix = torch.randn(size, size, device=device, dtype=torch.bfloat16 if precision == "bf16" else torch.float32)
        seconds = in_turn({"product": lambda: (matrix @ matrix)[0, 0].item()}, 15)  # item() waits for a GPU.
        return float(2 * size**3 / seconds["product"].min())

    return max(map(rate, [512, 768, 1024, 2048] if device == "cpu" else [4096, 8192]))


# A timing means little without the machine that gave it.
def hardware() -> str:
    import torch

    described = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    cpu = next(iter(re.findall(r"model name\s*: (.*)", described)), platform.processor())
    gpu = torch.cuda.get_device_name() if torch.cuda.is_available() else "no GPU"
    cores = f"{torch.get_num_threads()} of {os.cpu_count()} cores"
    return f"{cpu} ({torch.backends.cpu.get_cpu_capability()}), {cores}, {gpu}, torch {torch.__version__}"


# Larger sets are made by repeating a real one. Each copy's passages are made distinct, so that no cache can hide the
# work.
def repeated(questions: Questions, count: int) -> Questions:
    copies = []
    for number in range(math.ceil(count / len(questions))):
        passages = {question.context: f"{question.context} ({number})" for question in questions}
        copies += [
            replace(q, id=f"{q.id}/{number}", context=passages[q.context], title=f"{q.title} {number}")
            for q in questions
        ]
    return Questions(copies[:count])
