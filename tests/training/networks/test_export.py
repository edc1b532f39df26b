import numpy as np
import pytest
import safetensors.torch
import torch

from engine.dynamics import EncodedPosition, LearnedDynamics
from engine.model import WEIGHTS, Model, list_bundled_models
from training.networks import load_network, read_shape
from training.networks.export import Exporter
from training.networks.inference import InitialInference, RecurrentInference


@pytest.mark.parametrize("name", list_bundled_models())
def test_a_bundled_model_matches_pytorch_over_ten_steps_at_any_batch_size(name):
    model = Model.load(name)
    network = load_network(model)
    dynamics = LearnedDynamics(model)
    observations = model.game.sample_observations(64, np.random.default_rng(0))
    batch = dynamics.batch
    root = InitialInference(network)(torch.from_numpy(observations))
    latent = root["latent"]
    action = root["logits"].argmax(1)
    for row_count in (1, 3, 64):
        roots = dynamics.evaluate_positions(list(map(EncodedPosition, observations[:row_count])))
        for key, tensor in root.items():
            assert np.allclose(getattr(roots, key), tensor[:row_count], 1e-3, 1e-3)
    for _ in range(10):
        expected = RecurrentInference(network, model.manifest.top_k)(latent, action)
        batch.latent[:] = latent.numpy()
        batch.action[:] = action.numpy()
        latent = expected["next_latent"]
        action = expected.pop("top_actions", action[:, None])[:, 0]
        for row_count in (1, 3, 64):
            dynamics.evaluate_leaves(row_count)
            for key, tensor in expected.items():
                actual = getattr(batch, key)[:row_count]
                expected_output = tensor[:row_count].numpy()
                if key == "top_priors":  # the engine's graph gives them all
                    actual = np.sort(actual)[:, -expected_output.shape[1] :]
                    expected_output = np.sort(expected_output)
                assert np.allclose(actual, expected_output, 1e-3, 1e-3), key


def test_priors_stay_finite_if_every_move_is_predicted_illegal():
    model = Model.load("connect4")
    network = load_network(model)
    network.legal.bias.fill_(-1e4)
    files = model.files | {WEIGHTS: safetensors.torch.save(network.state_dict())}
    dynamics = LearnedDynamics(Model(model.manifest, files))
    dynamics.evaluate_leaves(1)
    assert dynamics.batch.top_priors[0].sum() == pytest.approx(1)


def test_verification_rejects_a_model_that_differs_from_pytorch():
    model = Model.load("cartpole")
    shape = read_shape(model)
    network = load_network(model)
    manifest = model.manifest
    observations = model.game.sample_observations(4, np.random.default_rng(0))
    exporter = Exporter(network, shape, model.game, manifest.game_options, manifest.search)
    exported = exporter.export(network, {})
    exporter.verify_model(exported, observations)
    assert exported.files[WEIGHTS] == model.files[WEIGHTS]
    exporter.network.change.bias[0] += 0.1
    with pytest.raises(FloatingPointError, match="next_latent differs"):
        exporter.verify_model(exported, observations)
