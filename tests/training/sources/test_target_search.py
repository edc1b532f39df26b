import numpy as np

from engine.inference.verification import measure_difference
from engine.model import Model
from tests.helpers.models import make_constant_model
from training.config import SelfPlaySettings
from training.sources.target_search import TargetSearchFactory


def test_sessions_are_opened_once_per_model():
    factory = TargetSearchFactory(SelfPlaySettings(), np.random.default_rng(0))
    model = Model.load("connect4")
    new_model = make_constant_model("connect4", win_logit=1.0)
    assert factory.load_dynamics(model) is factory.load_dynamics(model)
    assert measure_difference(new_model, factory.load_dynamics(new_model)) < 1e-6
