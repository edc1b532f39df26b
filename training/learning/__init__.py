"""The loss, the optimizers and the gradient step."""
