"""Bundled models with modified weights."""

import safetensors.numpy

from engine.model import WEIGHTS, Model, compute_checksums


def patch_weights(name, change):
    """Return a bundled model after `change` has edited its weights in place."""
    model = Model.load(name)
    weights = safetensors.numpy.load(model.files[WEIGHTS])
    change(weights)
    files = model.files | {WEIGHTS: safetensors.numpy.save(weights)}
    return Model(model.manifest.model_copy(update={"sha256": compute_checksums(files)}), files)


def make_constant_model(name, favourite=None, logit=0.0, win_logit=0.0):
    """Return a board model whose outputs are the same in every position."""

    def change(weights):
        for key, array in weights.items():
            if key.startswith(("policy.", "verdict.2.")):
                array[...] = 0
        weights["verdict.2.bias"][:] = win_logit, 0, 0, -10
        if favourite is not None:
            weights["policy.bias"][favourite] = logit

    return patch_weights(name, change)
