"""Every timing in one call. `make bench` runs it through nbs/experiments/benchmark.ipynb."""

import sys
from collections.abc import Callable, Iterable

import pandas as pd
import torch

from benchmarks import asking, exploring, extremes, predicting, racing, retrieving, serving, training, verifying
from benchmarks.measuring import Results, hardware
from squad_workbench.exceptions import WorkbenchError, unknown, warn
from squad_workbench.questions.loading import QuestionsLike, load_questions
from squad_workbench.questions.questions import Questions
from squad_workbench.storage.files import PathLike

DEV, TRAIN = 11_873, 130_000  # The sizes of SQuAD 2.0's sets.


# A GPU gets enough work for its start-up not to count.
def _parts(
    questions: Questions, rounds: int, scale: float, wordnet: PathLike | None
) -> dict[str, Callable[[], Results]]:
    def size(on_cpu: int, on_gpu: int | None = None) -> int:
        amount = on_gpu if on_gpu and torch.cuda.is_available() else on_cpu
        return max(round(scale * amount), 1)

    return {
        "predict": lambda: predicting.prediction(questions.sample(size(64, 4000)), rounds),
        "accuracy": lambda: predicting.accuracy(questions.sample(size(2000, DEV))),
        "peers": lambda: racing.race(questions, size(64), rounds),
        "peer-accuracy": lambda: racing.peer_accuracy(questions, size(2000)),
        "verify": lambda: verifying.verifying(questions.sample(size(48)), rounds),
        "streaming": lambda: predicting.streaming(questions, size(60)),
        "serve": lambda: serving.serving(questions.sample(size(160, 4000)), rounds, predicting.MODEL),
        "train": lambda: training.training(questions, size(5, 3000), rounds),
        "train-bf16": lambda: training.in_bf16(questions, size(20), rounds),
        "heads": lambda: training.head_study(questions.sample(size(6, 600))),
        "featurise": lambda: training.featurising(questions, size(TRAIN), rounds),
        "augment": lambda: training.augmenting(questions, size(TRAIN), rounds, wordnet),
        "slider": lambda: exploring.slider(questions, size(DEV), 3 * rounds),
        "scaling": lambda: exploring.scaling(questions, size(DEV), rounds, own=0),
        "n-best": lambda: exploring.scaling(questions, size(DEV), rounds, own=2),
        "long": lambda: extremes.long_passage(questions, size(2000), size(500_000), rounds),
        "million": lambda: extremes.million(questions, size(100_000), 1),
        "ask": lambda: asking.asking(questions, size(10_000), rounds),
        "recall": lambda: retrieving.recall(questions),
        "embedder": lambda: retrieving.with_embedder(questions, size(30)),
        "commands": lambda: exploring.commands(questions, size(DEV), 3 * rounds),
    }


# A mistake in the arguments is reported before anything is timed.
def benchmark(
    questions: QuestionsLike = "sample",
    parts: str | Iterable[str] | None = None,
    *,
    rounds: int = 3,
    scale: float = 1.0,
    wordnet: PathLike | None = None,
) -> pd.DataFrame:
    """A row for each piece of work. `parts` picks some, and `scale` is a factor on the amount of work in each.

    A part that can't run here is left out with a warning.
    """
    known = _parts(load_questions(questions), rounds, scale, wordnet)
    names = parts.replace(",", " ").split() if isinstance(parts, str) else list(parts or known)
    for name in names:
        if name not in known:
            raise unknown("benchmark", name, known)
    if rounds < 1 or not scale > 0:
        raise WorkbenchError(f"rounds and scale must be positive, not {rounds} and {scale}.")
    rows: Results = []
    for name in names:
        print(f"Timing {name}", file=sys.stderr, flush=True)
        try:
            rows += known[name]()
        except (WorkbenchError, ModuleNotFoundError) as error:
            warn(f"The benchmark {name} was left out. {error}")
    table = pd.DataFrame(rows, columns=["work", "median", "lowest", "highest", "unit", "remark"])
    table.attrs["hardware"] = hardware()
    return table
