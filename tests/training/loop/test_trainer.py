from contextlib import closing

import pytest
import torch

from tests.helpers.training_runs import SMALL_RUN, share_start_up
from training.actors.worker import ActorError
from training.config import make_preset, read_preset
from training.loop.trainer import Trainer


@pytest.fixture
def trainer():
    preset = make_preset(read_preset("cartpole"), SMALL_RUN)
    with share_start_up(), closing(Trainer(preset, 0)) as trainer:
        trainer.run_round()
        yield trainer


def test_a_loss_that_is_not_finite_stops_the_run(trainer):
    trainer.learner.network.change.bias.data[0] = torch.nan
    with pytest.raises(FloatingPointError, match="not finite"):
        trainer.run_round()


def test_a_dead_worker_stops_the_run(trainer):
    trainer.workers[0].process.kill()
    with pytest.raises(ActorError, match="a worker died"):
        trainer.run_round()
