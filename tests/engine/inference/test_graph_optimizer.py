"""Optimized graphs are compared with the stored ones on the CPU provider, for every device."""

import warnings
from collections import Counter
from functools import cache
from pathlib import Path

import numpy as np
import onnx
import onnx.parser
import pytest
from onnx import numpy_helper

from engine.games.game import BoardGame
from engine.inference.graph_optimizer import cpu_trunk, optimize_graph
from engine.model import INITIAL, RECURRENT, Model, list_bundled_models

# isort: split
import onnxruntime  # after engine, which disables its telemetry
from onnxruntime.transformers.float16 import convert_float_to_float16

DEVICES = ["cpu", "cuda", "webgpu"]
FORMAT_1_DIRECTORY = Path(__file__).parents[2] / "formats" / "1"
MODEL_DIRECTORIES = list_bundled_models() | {
    "format_1_cartpole": FORMAT_1_DIRECTORY / "cartpole" / "model",
    "format_1_chess": FORMAT_1_DIRECTORY / "chess",
}
BOARD_MODELS = ["chess", "connect4", "go9", "shogi"]
ROW_COUNT = 9


@pytest.fixture(autouse=True)
def enable_convolutions(monkeypatch):
    monkeypatch.setattr(cpu_trunk, "HAS_BLOCKED_LAYOUT", True)


def load_graph(model_name, graph_name):
    return onnx.load(MODEL_DIRECTORIES[model_name] / graph_name)


def create_session(proto):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(
        proto.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def run_session(session, inputs):
    """Outputs by name, with each row of `top_priors` and `top_actions` ordered by action."""
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, session.run(None, inputs), strict=True))
    if "top_actions" in outputs:
        order = outputs["top_actions"].argsort()
        for name in ("top_priors", "top_actions"):
            outputs[name] = np.take_along_axis(outputs[name], order, 1)
    return outputs


def assert_outputs_close(actual, expected, tolerance=2e-4):
    assert actual.keys() == expected.keys()
    for name, value in expected.items():
        np.testing.assert_allclose(
            actual[name], value, rtol=tolerance, atol=tolerance, err_msg=name, strict=True
        )


def count_operators(proto):
    return Counter(node.op_type for node in proto.graph.node)


@cache
def make_inputs(model_name):
    """Inputs by graph name: the positions of a random game, or random observations."""
    model = Model.load(MODEL_DIRECTORIES[model_name])
    generator = np.random.default_rng(0)
    session = create_session(load_graph(model_name, INITIAL))
    shape = (ROW_COUNT, *model.game.observation_shape)
    actions = generator.integers(len(model.manifest.action_names), size=ROW_COUNT)
    if isinstance(model.game, BoardGame):
        observations = np.zeros(shape, np.uint8)
        position = model.game.read({})
        for row in range(ROW_COUNT):
            observations[row] = position.observation()
            actions[row] = generator.choice(position.legal_actions())
            position = position.play(int(actions[row]))
    elif session.get_inputs()[0].type == "tensor(uint8)":
        observations = generator.integers(256, size=shape, dtype=np.uint8)
    else:
        observations = generator.normal(0, 0.1, shape).astype(np.float32)
    latents = run_session(session, {"observation": observations})["latent"]
    return {
        INITIAL: {"observation": observations},
        RECURRENT: {"latent": latents, "action": actions},
    }


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("graph_name", [INITIAL, RECURRENT])
@pytest.mark.parametrize("model_name", MODEL_DIRECTORIES)
def test_optimized_graph_equals_stored_graph(model_name, graph_name, device):
    stored = load_graph(model_name, graph_name)
    optimized = optimize_graph(load_graph(model_name, graph_name), device)
    onnx.checker.check_model(optimized, full_check=True)
    assert optimized.graph.input == stored.graph.input
    assert optimized.graph.output == stored.graph.output
    stored_session = create_session(stored)
    optimized_session = create_session(optimized)
    for row_count in (1, 2, ROW_COUNT):
        inputs = {
            key: rows[:row_count] for key, rows in make_inputs(model_name)[graph_name].items()
        }
        expected = run_session(stored_session, inputs)
        assert_outputs_close(run_session(optimized_session, inputs), expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("model_name", list_bundled_models())
def test_non_finite_rows_do_not_affect_other_rows(model_name, device):
    session = create_session(optimize_graph(load_graph(model_name, RECURRENT), device))
    inputs = make_inputs(model_name)[RECURRENT]
    latents = inputs["latent"].copy()
    latents[1] = np.nan
    latents[3] = np.inf
    expected = run_session(session, inputs)
    for name, value in run_session(session, inputs | {"latent": latents}).items():
        np.testing.assert_array_equal(value[::2], expected[name][::2], err_msg=name)


@pytest.mark.parametrize("model_name", [*BOARD_MODELS, "pong"])
def test_optimized_graph_converts_to_float16(model_name):
    inputs = make_inputs(model_name)[RECURRENT]
    expected = run_session(create_session(load_graph(model_name, RECURRENT)), inputs)
    optimized = optimize_graph(load_graph(model_name, RECURRENT), "cuda")
    with warnings.catch_warnings(action="ignore"):
        converted = convert_float_to_float16(optimized, keep_io_types=False)
    inputs = inputs | {"latent": inputs["latent"].astype(np.float16)}
    actual = run_session(create_session(converted), inputs)
    for name in ("next_latent", "value"):
        assert actual[name].dtype == np.float16
        np.testing.assert_allclose(actual[name], expected[name], atol=0.02, err_msg=name)


@pytest.mark.parametrize("graph_name", [INITIAL, RECURRENT])
@pytest.mark.parametrize("model_name", BOARD_MODELS)
def test_every_mixing_block_is_rewritten(model_name, graph_name):
    shape = Model.load(model_name).manifest.network
    block_count = shape["blocks"]
    if graph_name == RECURRENT:
        block_count += shape.get("dynamics_blocks", 0)
    on_cpu = count_operators(optimize_graph(load_graph(model_name, graph_name), "cpu"))
    on_cuda = count_operators(optimize_graph(load_graph(model_name, graph_name), "cuda"))
    assert on_cpu["Conv"] > 4 * block_count
    assert on_cuda["PRelu"] == 2 * block_count


def test_index_expansion_and_nested_lookups_are_removed_for_cuda():
    proto = optimize_graph(load_graph("chess", RECURRENT), "cuda")
    gathers = [node for node in proto.graph.node if node.op_type == "Gather"]
    assert not {node.input[1] for node in gathers} & {node.output[0] for node in gathers}
    assert not {"Expand", "GatherElements", "Shape"} & count_operators(proto).keys()


@pytest.mark.parametrize("model_name", ["cartpole", "pong"])
def test_value_and_reward_share_one_decoder(model_name):
    assert count_operators(load_graph(model_name, RECURRENT))["Sqrt"] == 2
    operators = count_operators(optimize_graph(load_graph(model_name, RECURRENT), "cpu"))
    assert operators["Sqrt"] == 1
    assert operators["Add"] == 4  # the decoder's three and the residual, but not the action's


def parse_graph(signature, body, constants, opset=20):
    header = f'<ir_version: 10, opset_import: ["" : {opset}]>'
    proto = onnx.parser.parse_model(f"{header} test {signature} {{ {body} }}")
    proto.graph.initializer.extend(
        numpy_helper.from_array(value, name) for name, value in constants.items()
    )
    return proto


def make_trunk(width, group_count, square_count, edit=("", ""), opset=20):
    """One mixing block and one head. `edit` is a replacement to make in the graph's text."""
    generator = np.random.default_rng(0)
    body = """
        send = Gemm(send_weight, x, send_bias)
        sent = Relu(send)
        grouped = Reshape(sent, grouped_shape)
        product = MatMul(grouped, matrices)
        mixed = Reshape(product, flat_shape)
        both = Concat<axis = 0>(x, mixed)
        hidden = Gemm(hidden_weight, both, hidden_bias)
        rectified = Relu(hidden)
        update = Gemm(update_weight, rectified, update_bias)
        output = Add(x, update)
        y = Gemm(head_weight, output, head_bias)
    """
    shapes = {"matrices": (group_count, square_count, square_count)}
    layers = {
        "send": (width, width),
        "hidden": (2 * width, 2 * width),
        "update": (width, 2 * width),
        "head": (3, width),
    }
    for name, shape in layers.items():
        shapes |= {f"{name}_weight": shape, f"{name}_bias": (shape[0], 1)}
    constants = {
        name: generator.normal(0, 0.2, shape).astype(np.float32) for name, shape in shapes.items()
    }
    constants["grouped_shape"] = np.array([group_count, -1, square_count])
    constants["flat_shape"] = np.array([width, -1])
    signature = f"(float[{width}, columns] x) => (float[rows, columns] y)"
    return parse_graph(signature, body.replace(*edit), constants, opset)


def optimize_and_compare(proto, device, input_shape):
    """Assert that optimization preserves the outputs, and return the operator counts."""
    inputs = {"x": np.random.default_rng(0).normal(size=input_shape).astype(np.float32)}
    expected = run_session(create_session(proto), inputs)
    optimized = optimize_graph(proto, device)
    assert_outputs_close(run_session(create_session(optimized), inputs), expected)
    return count_operators(optimized)


@pytest.mark.parametrize(
    ("width", "group_count", "square_count"), [(16, 16, 8), (20, 4, 9), (7, 1, 5), (128, 16, 64)]
)
def test_trunk_of_any_dimensions_is_preserved(width, group_count, square_count):
    input_shape = (width, 3 * square_count)
    on_cpu = optimize_and_compare(make_trunk(width, group_count, square_count), "cpu", input_shape)
    assert ("Conv" in on_cpu) == (width % 16 == 0)
    proto = make_trunk(width, group_count, square_count)
    assert optimize_and_compare(proto, "cuda", input_shape)["PRelu"] == 2


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(
    "edit",
    [
        ("Gemm(send", "Gemm<alpha = 2.0>(send"),
        ("Gemm(hidden", "Gemm<transA = 1>(hidden"),
        ("Relu(hidden)", "Tanh(hidden)"),
        ("(x, mixed)", "(mixed, x)"),
        ("Add(x, update)", "Add(mixed, update)"),
        ("Gemm(head_weight, output, head_bias)", "Neg(output)"),
    ],
)
def test_different_block_is_not_rewritten(edit, device):
    proto = make_trunk(16, 4, 8, edit)
    expected = count_operators(proto)
    assert optimize_and_compare(proto, device, (16, 24)) == expected


def test_old_operator_set_is_not_rewritten():
    expected = make_trunk(16, 4, 8, opset=13)
    assert optimize_graph(make_trunk(16, 4, 8, opset=13), "cuda") == expected


@pytest.mark.parametrize(
    ("second_input", "second_scalar", "is_merged"),
    [
        ("Neg(x)", "one", True),
        ("Neg(x)", "two", False),
        ("Neg(first)", "one", False),
        ("Concat<axis = 0>(x, x)", "one", False),
    ],
)
def test_only_equal_independent_functions_are_merged(second_input, second_scalar, is_merged):
    body = f"""
        a = Abs(x)  b = Add(a, one)  c = Sqrt(b)  first = Div(x, c)
        z = {second_input}
        d = Abs(z)  e = Add(d, {second_scalar})  f = Sqrt(e)  second = Div(z, f)
    """
    signature = "(float[batch] x) => (float[batch] first, float[?] second)"
    constants = {"one": np.array(1, np.float32), "two": np.array(2, np.float32)}
    operators = optimize_and_compare(parse_graph(signature, body, constants), "cpu", (5,))
    assert operators["Sqrt"] == (1 if is_merged else 2)
