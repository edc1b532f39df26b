"""A run's progress bar and TensorBoard log."""

from pathlib import Path

from torch.utils.tensorboard import SummaryWriter
from tqdm import tqdm

from training.loop.trainer import Metrics, Trainer

BAR_FORMAT = "{percentage:3.0f}%|{bar:20}| {elapsed}<{remaining}{postfix}"


class ProgressLogger:
    def __init__(self, trainer: Trainer, directory: Path) -> None:
        self.trainer = trainer
        # `purge_step` discards the events that a previous process logged after its checkpoint.
        self.writer = SummaryWriter(
            str(directory / "tensorboard"), purge_step=trainer.position_count + 1
        )
        self.bar = tqdm(total=1.0, bar_format=BAR_FORMAT, mininterval=1, miniters=0)
        self.postfix: dict[str, str] = {}

    def log_round(self, metrics: Metrics, completed_fraction: float) -> None:
        trainer = self.trainer
        for name, value in (metrics | {"learner steps": trainer.learner.step_count}).items():
            self.writer.add_scalar(name, value, trainer.position_count)
        if "score" in metrics:
            self.postfix[f"vs {trainer.preset.opponent}"] = f"{metrics['score']:.0%}"
        self.postfix["positions"] = f"{trainer.position_count:,}"
        if trainer.skip_counts:
            self.postfix["skipped games"] = f"{trainer.skip_counts.total():,}"
        for name in ("return", "loss/policy", "loss/value"):
            if name in metrics:
                self.postfix[name] = f"{metrics[name]:.3g}"
        self.bar.set_postfix(self.postfix, refresh=False)
        self.bar.update(min(completed_fraction, 1.0) - self.bar.n)

    def close(self) -> None:
        self.bar.close()
        self.writer.close()
