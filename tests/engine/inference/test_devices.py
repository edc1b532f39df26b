"""The GPU path. It runs here on the CPU provider, on WebGPU if there is a driver, and on CUDA."""

import gc
import logging
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx
import pytest

from engine import ActError, Engine, Limits, Request, SetupError
from engine.dynamics import LearnedDynamics
from engine.inference import backends, device, device_dynamics, thread_pool
from engine.inference.backends import SMALL_POOL_BYTES, list_backends, open_dynamics
from engine.inference.device import OnnxDevice
from engine.inference.device_dynamics import DeviceDynamics
from engine.inference.graphs import PARENT, build_pooled_graph, load_graph
from engine.inference.session import CPU, Backend, open_session
from engine.inference.verification import get_tolerance, measure_difference
from engine.model import INITIAL, RECURRENT, Model, list_bundled_models
from engine.scheduling.served_model import create_searcher
from engine.search.searcher import Search, Searcher
from engine.search.settings import get_device_schedule
from tests.helpers.models import make_constant_model
from tests.helpers.waiting import wait_until

# isort: split
import onnxruntime  # after engine, which disables its telemetry

FORMAT_1 = Path(__file__).parents[2] / "formats" / "1"
# One model of each architecture: software Vulkan takes seconds for each.
MODELS = {name: name for name in ("chess", "go9", "shogi", "connect4", "pong", "cartpole")} | {
    "old chess": FORMAT_1 / "chess",
    "old cartpole": FORMAT_1 / "cartpole/model",
}
LIMITS = Limits(max_tree_mb=32)

# ONNX Runtime 1.32's CUDA provider takes these at opset 20. A node on the CPU prevents capture.
CUDA_OPERATORS = """Abs Add Cast Concat Conv Div Expand Gather GatherElements Gemm
LayerNormalization Log MatMul MaxPool Mul Neg Pad PRelu ReduceMax ReduceMean ReduceSum Relu Reshape
ScatterND Shape Sigmoid Sign Slice Softmax Split Sqrt Squeeze Sub Tanh TopK Transpose Unsqueeze"""


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    """A CPU takes seconds for one of a GPU's full batches."""
    monkeypatch.setitem(device_dynamics.BATCH_SIZES, INITIAL, (16, 24))
    monkeypatch.setitem(device_dynamics.BATCH_SIZES, RECURRENT, (16, 40))
    backends.log_once.cache_clear()


@pytest.fixture
def fake_cuda(monkeypatch):
    """`cuda` is the CPU provider, behind everything that drives a GPU."""
    allocate = onnxruntime.OrtValue.ortvalue_from_shape_and_type
    monkeypatch.setattr(device, "open_session", lambda graph, _: open_session(graph, CPU))
    monkeypatch.setattr(OnnxDevice, "_allocate", lambda _, shape, dtype: allocate(shape, dtype))


@pytest.fixture(params=["fake_cuda", "webgpu", "cuda"])
def gpu(request):
    """The name of each kind of GPU that can be used here."""
    if request.param == "fake_cuda":
        request.getfixturevalue("fake_cuda")
        return "cuda"
    os.environ["ORT_WEBGPU_EP_ALLOW_SOFTWARE_ADAPTER"] = "1"
    try:
        DeviceDynamics(Model.load("cartpole"), Backend(request.param), LIMITS).close()
    except SetupError as error:
        pytest.skip(str(error))
    return request.param


@pytest.mark.parametrize("name", list_bundled_models())
def test_every_node_is_an_operator_that_cuda_has(name):
    for graph in (INITIAL, RECURRENT):
        pooled = build_pooled_graph(Model.load(name), graph, Backend("cuda", float16=True))
        proto = onnx.load_from_string(pooled.content)
        assert [(one.domain, one.version) for one in proto.opset_import] == [("", 20)]
        assert {node.op_type for node in proto.graph.node} <= set(CUDA_OPERATORS.split())
        assert onnx.TensorProto.FLOAT16 in {tensor.data_type for tensor in proto.graph.initializer}


@pytest.mark.parametrize("name", MODELS)
def test_the_fastest_backend_gives_the_cpus_outputs(gpu, name):
    model = Model.load(MODELS[name])
    backend = list_backends(model, gpu, 1)[0]
    assert backend.float16 == ("cartpole" not in name)
    dynamics = DeviceDynamics(model, backend, LIMITS)
    assert measure_difference(model, dynamics) < get_tolerance(backend)


def test_the_verification_sees_another_models_outputs():
    other = LearnedDynamics(make_constant_model("connect4"))
    assert measure_difference(Model.load("connect4"), other) > 0.1


def test_rows_shared_between_cores_give_the_same_outputs():
    model = Model.load("chess")
    assert measure_difference(model, LearnedDynamics(model, Backend(threads=3))) < 1e-4
    assert len(thread_pool.workers) >= 2


def test_parts_run_in_parallel_and_an_error_reaches_the_caller():
    barrier = threading.Barrier(2, timeout=30)
    thread_pool.run_parallel([barrier.wait, barrier.wait])
    with pytest.raises(ZeroDivisionError):
        thread_pool.run_parallel([lambda: None, lambda: 1 / 0])


def test_a_graph_on_the_cpu_leaves_the_choice_of_top_priors_to_the_search():
    model = Model.load("chess")
    assert "TopK" in {node.op_type for node in load_graph(model, RECURRENT).graph.node}
    assert LearnedDynamics(model).batch.top_priors.shape[1] == len(model.game.action_names)


def test_backends_are_tried_fastest_first(monkeypatch):
    monkeypatch.setattr(backends.shutil, "which", lambda name: name)
    model = Model.load("chess")
    assert list(map(str, list_backends(model, "auto", 2))) == [
        "cuda, float16, CUDA graphs",
        "cuda, float16, CUDA graphs, 128 MiB of latents",
        "cuda, float16",
        "cuda, float16, 128 MiB of latents",
        "cuda, float32",
        "cuda, float32, 128 MiB of latents",
        "cpu, float32",
    ]
    assert {backend.device_index for backend in list_backends(model, "cuda:3", 2)} == {3}
    with pytest.raises(SetupError, match="unknown device 'cuda:x'"):
        list_backends(model, "cuda:x", 2)


@pytest.mark.parametrize(
    ("has_driver", "names", "cause"),
    [
        (False, ["connect4", "cartpole"], "no NVIDIA driver"),
        (True, ["cartpole"], "CartPole-v1: its network is too small"),
        (True, ["connect4", "chess"], "the `gpu` extra"),
    ],
)
def test_auto_says_in_one_line_why_it_uses_no_gpu(monkeypatch, caplog, has_driver, names, cause):
    monkeypatch.setattr(backends.shutil, "which", lambda name: has_driver)
    monkeypatch.setattr(onnxruntime, "get_available_providers", lambda: ["CPUExecutionProvider"])
    with caplog.at_level(logging.INFO), Engine() as engine:
        assert {engine.load(name).info.device for name in names} == {"cpu"}
    (message,) = caplog.messages
    assert cause in message


@pytest.mark.parametrize("fault", ["stale", "nan", "order", "crash", "largest batch", "last node"])
def test_a_backend_that_is_wrong_is_not_used(fake_cuda, monkeypatch, caplog, fault):
    run = OnnxDevice.run
    first_outputs = {}

    def run_wrongly_in_float16(self, name, inputs):
        indices = inputs["indices"]
        if self.backend.float16 and fault == "last node":
            # Dropping the write would not do: a reused allocation may hold the right latent.
            indices[PARENT, indices[PARENT] == self.pool_shape[0] - 2] = 0
        packed = run(self, name, inputs).copy()
        if not self.backend.float16:
            return packed
        if fault == "nan" or (fault == "largest batch" and len(packed) == 40):
            packed[-1, 0] = np.nan
        if fault == "crash":
            raise RuntimeError("out of memory")
        if fault == "stale":
            return first_outputs.setdefault((self, name, len(packed)), packed)
        return packed[::-1] if fault == "order" else packed

    monkeypatch.setattr(OnnxDevice, "run", run_wrongly_in_float16)
    model = Model.load("connect4")
    with caplog.at_level(logging.WARNING):
        assert open_dynamics(model, list_backends(model, "cuda", 1), LIMITS).backend == Backend(
            "cuda"
        )
    assert caplog.text.count("Falling back") == 4
    with pytest.raises(SetupError, match=r"differs from the CPU|out of memory"):
        open_dynamics(model, [Backend("cuda", float16=True)], LIMITS)


def test_a_gpu_with_little_memory_gets_a_smaller_pool_and_limit(fake_cuda, monkeypatch):
    allocate = OnnxDevice._allocate

    def allocate_little(self, shape, dtype):
        if np.prod(shape) * np.dtype(dtype).itemsize > SMALL_POOL_BYTES:
            raise MemoryError("out of memory")
        return allocate(self, shape, dtype)

    monkeypatch.setattr(OnnxDevice, "_allocate", allocate_little)
    with Engine(device="cuda") as engine:
        info = engine.load("connect4").info
    assert info.backend == "cuda, float16, CUDA graphs, 128 MiB of latents"
    assert 0.7 < info.max_simulations * 2 * 672 / SMALL_POOL_BYTES < 0.75


def test_a_pool_that_webgpu_cannot_bind_is_replaced_by_a_smaller_one(gpu):
    if gpu != "webgpu":
        pytest.skip("the limit is WebGPU's")
    model = Model.load("connect4")
    dynamics = open_dynamics(model, list_backends(model, gpu, 1), Limits(max_tree_mb=400))
    assert dynamics.backend.float16
    assert dynamics.backend.max_pool_bytes in (None, SMALL_POOL_BYTES)
    assert measure_difference(model, dynamics) < get_tolerance(dynamics.backend)


def test_lookahead_in_the_latent_pool_equals_the_cpus(gpu):
    model = Model.load("cartpole")
    settings = model.manifest.search.model_copy(update={"lookahead_widths": [2] * 6})
    position = model.game.read({"observation": [0.0, 0.1, 0.05, 0.3]})
    dynamics = DeviceDynamics(model, Backend(gpu), LIMITS)
    (expected,), (result,) = (
        searcher.search([Search(position, range(2), 200, settings, "lookahead")])
        for searcher in (Searcher(LearnedDynamics(model)), create_searcher(dynamics, LIMITS))
    )
    dynamics.close()
    assert result.moves["visits"].tolist() == [63, 63]
    assert result.moves["q"] == pytest.approx(expected.moves["q"], rel=1e-3)


@pytest.mark.parametrize("algorithm", ["puct", "gumbel", "lookahead"])
def test_pipelined_searches_equal_synchronous_ones_while_others_come_and_go(algorithm):
    model = Model.load("cartpole")
    rng = np.random.default_rng(0)
    positions = list(map(model.game.create_position, rng.normal(0, 0.05, (40, 4))))

    def create_search(position):
        return Search(position, range(2), 120, model.manifest.search, algorithm)

    synchronous = Searcher(LearnedDynamics(model))
    synchronous.get_schedule = get_device_schedule
    expected = synchronous.search(list(map(create_search, positions)))

    searcher = create_searcher(DeviceDynamics(model, CPU, LIMITS), LIMITS)
    searches = list(map(create_search, positions))
    for search in searches:
        searcher.admit(search)
    abandoned = []
    while not set(searches) <= set(searcher.run()):
        abandoned.append(create_search(positions[0]))
        searcher.admit(abandoned[-1])
        if len(abandoned) > 6:
            searcher.release(abandoned.pop(rng.integers(len(abandoned))))
    for search, reference in zip(searches, expected, strict=True):
        result = searcher.get_result(search)
        assert result.moves["visits"].tolist() == reference.moves["visits"].tolist()
        assert result.value == pytest.approx(reference.value, rel=1e-4)


def test_the_search_continues_and_meets_deadlines_while_the_device_is_busy(fake_cuda, monkeypatch):
    with Engine(device="cuda", limits=LIMITS) as engine:
        searcher = engine.load("cartpole").searchers["learned"]
        futures = [engine.submit(Request(model="cartpole", time_ms=600_000)) for _ in range(8)]
        wait_until(lambda: len(searcher.live) == 8 and min(searcher.pool.nodes["visits"][:8]) > 99)
        resume = threading.Event()
        blocked = device.get_device_thread().submit(resume.wait, 60)
        wait_until(lambda: not any(searcher._idle_batches[1:]))  # two batches await the device
        engine.drain(0)
        assert all(future.result(60).simulations for future in futures)
        assert not blocked.done()
        resume.set()


def test_a_device_error_fails_its_searches_and_later_ones_succeed(fake_cuda, monkeypatch):
    with Engine(device="cuda", limits=LIMITS) as engine:
        expected = engine.act("cartpole").candidates
        future = engine.submit(Request(model="cartpole", time_ms=600_000))
        with monkeypatch.context() as patch:
            patch.setattr(engine.load("cartpole").dynamics._device, "sessions", {})
            assert isinstance(future.exception(60), ActError)
        device.get_device_thread().submit(int).result()
        wait_until(lambda: engine.batch([{"model": "cartpole"}])[0].__class__ is not ActError)
        assert engine.act("cartpole").candidates == expected


def test_an_engine_searches_and_explains_on_a_gpu(gpu, engine):
    with Engine(device=gpu, limits=LIMITS) as on_gpu:
        assert on_gpu.load("connect4").info.device == gpu
        for dynamics in ("learned", "rules"):
            request = {"simulations": 24, "dynamics": dynamics, "explain": True, "allow_moves": [3]}
            reply, expected = (
                one.act("connect4", {"moves": "4455"}, **request) for one in (on_gpu, engine)
            )
            assert reply.simulations == 24
            assert reply.value == pytest.approx(expected.value, abs=0.15)
            for field in ("imagined_value", "real_value"):
                values = [getattr(one.explanation.line[0], field) for one in (reply, expected)]
                assert values[0] == pytest.approx(values[1], abs=0.05)


@pytest.fixture
def device_calls(monkeypatch):
    """Records (thread, method) whenever a device's ONNX Runtime object is used or freed."""
    calls = []

    def record(name):
        calls.append((threading.current_thread().name, name))

    def watch(value):
        class Watched(type(value)):
            def __getattribute__(self, name):
                if not name.startswith("_"):
                    record(name)
                return super().__getattribute__(name)

            def __del__(self):
                record("free")

        record("create")
        value.__class__ = Watched
        return value

    def wrap(owner, name, select):
        function = getattr(owner, name)

        def call(*arguments):
            result = function(*arguments)
            for value in select(result):
                watch(value)
            return result

        monkeypatch.setattr(owner, name, call)

    wrap(device, "open_session", lambda session: [session])
    wrap(OnnxDevice, "_allocate", lambda value: [value])
    wrap(OnnxDevice, "_bind", lambda binding: [binding.io, binding.readback])
    return calls


def test_reloads_under_load_fail_no_request_and_one_thread_makes_every_device_call(
    gpu, device_calls, tmp_path
):
    model = Model.load("cartpole")
    model.save(tmp_path / "model")
    finished = threading.Event()

    def send_requests(name):
        replies = []
        while not finished.is_set():
            replies.append(engine.act(name, simulations=20, explain=True))
        return replies

    with Engine({"mine": tmp_path / "model"}, gpu, limits=LIMITS) as engine:
        engine.load("mine")
        with ThreadPoolExecutor(4) as executor:
            clients = [executor.submit(send_requests, name) for name in ["mine", "cartpole"] * 2]
            try:
                for number in range(8):
                    manifest = model.manifest.model_copy(update={"training": {"number": number}})
                    Model(manifest, model.files).save(tmp_path / "model")
                    assert engine.reload("mine")
            finally:
                finished.set()
        assert {reply.simulations for client in clients for reply in client.result()} == {20}
        assert engine.load("mine").info.device == gpu
        # Replaced models are freed without waiting for the garbage collector.
        wait_until(lambda: len(engine._dynamics) == 2)
    gc.collect()
    device.get_device_thread().submit(int).result()
    threads, methods = zip(*device_calls, strict=True)
    assert set(threads) == {"device"}
    assert {"update_inplace", "run_with_iobinding", "copy_outputs_to_cpu"} <= set(methods)
    assert methods.count("free") == methods.count("create")


def test_the_check_command_prints_speeds_and_fails_for_a_missing_device():
    command = [sys.executable, "-m", "engine.check", "cartpole", "--seconds", "0.01", "--device"]
    result = subprocess.run([*command, "cuda"], capture_output=True, text=True)
    assert "| cartpole | cpu, float32 | 0, fine |" in result.stdout
    assert result.returncode == ("not in use" in result.stdout)


def test_an_inherited_tree_keeps_its_latents_on_the_device(fake_cuda):
    """Each node's value must equal the CPU's, unrolled from the root that its branch began at."""
    model = Model.load("connect4")
    searcher = create_searcher(DeviceDynamics(model, Backend("cuda"), LIMITS), LIMITS)
    host = LearnedDynamics(model)
    nodes = searcher.pool.nodes

    def unroll(latent, action):
        host.batch.latent[0] = latent
        host.batch.action[0] = action
        host.evaluate_leaves(1)
        return host.batch.next_latent[0].copy(), host.batch.value[0]

    def check_branch(node, parent_latent):
        latent, value = unroll(parent_latent, nodes["action"][node])
        assert nodes["value"][node] == pytest.approx(value, abs=1e-3)
        for child in searcher.get_children(node):
            check_branch(child, latent)

    def create_search(position, simulations):
        actions = position.legal_actions()
        settings = model.manifest.search
        return Search(position, actions, simulations, settings, reuse_position=position)

    start = model.game.read({})
    (first,) = searcher.search([create_search(start, 60)])
    second = create_search(start.play(first.action), 120)
    assert searcher.admit(second)
    while not searcher.run():
        pass
    old_latent, _ = unroll(host.evaluate_positions([start]).latent[0], first.action)
    new_latent = host.evaluate_positions([second.position]).latent[0].copy()
    for child in searcher.get_children(second.slot):
        check_branch(child, old_latent if child in second.inherited.children else new_latent)
    assert 0 < searcher.get_result(second).simulations < 120
    searcher.dynamics.close()
