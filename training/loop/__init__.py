"""The training loop: start-up, rounds, checkpoints and reports."""
