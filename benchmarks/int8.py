"""The speed and output error of static int8 quantization on this processor.

Run with `python -m benchmarks.int8 [MODEL]`.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from engine.dynamics import HOST_ROWS, EncodedPosition, LearnedDynamics
from engine.inference.graphs import load_graph
from engine.inference.verification import measure_difference
from engine.model import RECURRENT, Model

ROW_COUNT = 16


def quantize_model(model: Model, feeds: Iterator[dict[str, np.ndarray]]) -> Model:
    from onnxruntime import quantization  # after `engine`, which turns its telemetry off

    class CalibrationReader(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as directory:
        quantization.quantize_static(
            load_graph(model, RECURRENT),
            Path(directory) / RECURRENT,
            CalibrationReader(),
            op_types_to_quantize=["Gemm", "MatMul"],
            activation_type=quantization.QuantType.QUInt8,
            reduce_range=True,
        )
        return Model(
            model.manifest, model.files | {RECURRENT: (Path(directory) / RECURRENT).read_bytes()}
        )


def main() -> None:
    model = Model.load(sys.argv[1] if sys.argv[1:] else "chess")
    rng = np.random.default_rng(0)
    observations = model.game.sample_observations(HOST_ROWS, rng)
    roots = LearnedDynamics(model).evaluate_positions(list(map(EncodedPosition, observations)))
    feed = {"latent": roots.latent, "action": roots.logits.argmax(1)}
    for name, variant in {"float32": model, "int8": quantize_model(model, iter([feed]))}.items():
        dynamics = LearnedDynamics(variant)
        durations = []
        dynamics.batch.latent[:] = feed["latent"]
        dynamics.batch.action[:] = feed["action"]
        for _ in range(50):
            start_time = time.process_time()
            dynamics.evaluate_leaves(ROW_COUNT)
            durations.append(time.process_time() - start_time)
        difference = measure_difference(model, dynamics)
        rate = ROW_COUNT / np.median(durations)
        print(f"{name}: {rate:,.0f} positions per second, output error {difference:.2f}")


if __name__ == "__main__":
    main()
