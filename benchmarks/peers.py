"""The inference engines. What someone who wants speed would use instead: OpenVINO and ONNX Runtime, on the bare model.

A peer gets token ids and gives logits. Tokenising, padding and decoding are not counted in its time. They come with the
extra `int8`.
"""

import io
import logging
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from squad_workbench.exceptions import missing_extra
from squad_workbench.networks.cpu.engine import Bare, without_telemetry
from squad_workbench.networks.pretrained import PretrainedReader
from squad_workbench.networks.windows import Batch

Feed = dict[str, NDArray[np.int64]]
Logits = NDArray[np.float32]  # (windows, tokens, 2)


# Each engine is set up twice: with a core for each request, for many batches, and with all cores on one request, for a
# single answer.
@dataclass(frozen=True)
class Peer:
    many: Callable[[list[Feed]], list[Logits]]
    one: Callable[[Feed], Logits]


def feed_of(model: PretrainedReader, batch: Batch) -> Feed:
    return {name: batch[name].long().numpy() for name in [*model.transformer.input_names, "attention_mask"]}


# Both engines trace the network. The example must have padding, or the trace would leave the mask out.
def _to_trace(model: PretrainedReader, example: Feed) -> tuple[Bare, tuple[Tensor, ...]]:
    padded = tuple(torch.from_numpy(np.pad(values, [(0, 0), (0, 1)])) for values in example.values())
    return Bare(model.network, list(example), model.transformer.read), padded


# OpenVINO runs the graph in fp32, and in bf16 where the processor has it. NNCF makes an int8 graph from some real
# windows, with its settings for transformers.
def _openvino(graph: Any, kind: str) -> Peer:
    openvino = without_telemetry("openvino")
    core, threads = openvino.Core(), torch.get_num_threads()
    core.set_property("CPU", {"INFERENCE_PRECISION_HINT": kind})
    streams = {"PERFORMANCE_HINT": "THROUGHPUT", "NUM_STREAMS": threads, "INFERENCE_NUM_THREADS": threads}
    queue = openvino.AsyncInferQueue(core.compile_model(graph, "CPU", streams), threads)
    alone = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    request = core.compile_model(graph, "CPU", alone).create_infer_request()
    results: dict[int, Logits] = {}
    queue.set_callback(lambda done, number: results.update({number: done.get_output_tensor().data.copy()}))

    def many(feeds: list[Feed]) -> list[Logits]:
        for number, feed in enumerate(feeds):
            queue.start_async(feed, number)
        queue.wait_all()
        return [results.pop(number) for number in range(len(feeds))]

    return Peer(many, lambda feed: request.infer(feed)[0])


def _openvino_peers(model: PretrainedReader, examples: list[Feed]) -> dict[str, Peer]:
    openvino, nncf = without_telemetry("openvino"), without_telemetry("nncf")
    bare, inputs = _to_trace(model, examples[0])
    graph = openvino.convert_model(bare, example_input=inputs, input=[[-1, -1]] * len(inputs))
    for port, name in zip(graph.inputs, bare.names, strict=True):
        port.get_tensor().set_names({name})
    kind = openvino.Core().get_property("CPU", "INFERENCE_PRECISION_HINT").get_type_name()
    options: Any = {"model_type": nncf.ModelType.TRANSFORMER, "subset_size": len(examples)}
    in_int8 = nncf.quantize(graph, nncf.Dataset(examples), **options)
    floats = {f"OpenVINO in {each.replace('f32', 'fp32')}": _openvino(graph, each) for each in {"f32", kind}}
    return floats | {"OpenVINO in int8 (NNCF)": _openvino(in_int8, kind)}


# Its optimiser for transformers fuses the graph, and its dynamic quantiser makes an int8 one of that. Its fusion of a
# residual with its norm is slower on a CPU than the two apart, so a *tuned* graph does without it.
def _onnx_runtime(path: Path, tuned: bool) -> Peer:
    onnxruntime = without_telemetry("onnxruntime")

    def session(threads: int) -> Callable[[Feed], Logits]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads, options.log_severity_level = threads, 3
        off = ["SkipLayerNormFusion"] if tuned else []
        loaded = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"], disabled_optimizers=off)
        return lambda feed: loaded.run(None, feed)[0]

    cores, on_one_core = torch.get_num_threads(), session(1)

    def many(feeds: list[Feed]) -> list[Logits]:
        with ThreadPoolExecutor(cores) as pool:
            return list(pool.map(on_one_core, feeds))

    return Peer(many, session(cores))


def _optimised(plain: Path, tuned: bool) -> dict[str, Peer]:
    without_telemetry("onnxruntime")
    from onnx import TensorProto
    from onnxruntime.quantization import quantize_dynamic
    from onnxruntime.transformers.fusion_options import FusionOptions
    from onnxruntime.transformers.optimizer import optimize_model

    fused, in_int8, fusions = plain.with_stem("fused"), plain.with_stem("int8"), FusionOptions("bert")
    fusions.enable_skip_layer_norm = not tuned
    optimize_model(str(plain), "bert", optimization_options=fusions, opt_level=0).save_model_to_file(str(fused))
    options: Any = {"per_channel": True, "reduce_range": True, "op_types_to_quantize": ["MatMul", "Attention"]}
    quantize_dynamic(fused, in_int8, extra_options={"DefaultTensorType": TensorProto.FLOAT}, **options)
    name = "Tuned ONNX Runtime" if tuned else "ONNX Runtime"
    return {f"{name} in fp32": _onnx_runtime(fused, tuned), f"{name} in int8": _onnx_runtime(in_int8, tuned)}


def _onnx_runtime_peers(model: PretrainedReader, example: Feed, folder: Path) -> dict[str, Peer]:
    plain, axes = folder / "plain.onnx", {name: {0: "windows", 1: "tokens"} for name in example}
    torch.onnx.export(
        *_to_trace(model, example), plain, input_names=list(example), dynamic_axes=axes, opset_version=17, dynamo=False
    )
    return _optimised(plain, tuned=False) | _optimised(plain, tuned=True)


@contextmanager
def _without_chatter() -> Iterator[None]:
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        logging.disable(logging.NOTSET)


def peers(model: PretrainedReader, examples: list[Feed], folder: Path) -> dict[str, Peer]:
    """Each engine by name. `examples` are single windows to calibrate on, and the graphs go in `folder`."""
    if not all(map(find_spec, ["openvino", "nncf", "onnx", "onnxruntime"])):
        raise missing_extra("Timing other engines", "int8")
    with _without_chatter():
        return _openvino_peers(model, examples) | _onnx_runtime_peers(model, examples[0], folder)
