from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

from clients.play import record_gif
from engine import SetupError


def test_a_recording_replaces_only_an_earlier_recording(tmp_path):
    env = SimpleNamespace(
        render=lambda: np.zeros((4, 4, 3), np.uint8), metadata={}, spec=SimpleNamespace(kwargs={})
    )
    path = tmp_path / "episode.gif"
    for _ in range(2):
        assert list(record_gif(iter("ab"), env, path)) == ["a", "b"]
    Image.new("P", (2, 2)).save(path)
    content = path.read_bytes()
    with pytest.raises(SetupError, match="is not a recording"):
        next(record_gif(iter("ab"), env, path))
    assert path.read_bytes() == content
