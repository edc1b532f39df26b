import base64
import io
import textwrap
from collections import deque

import numpy as np
import pytest
from PIL import Image, PngImagePlugin

from engine import InvalidRequest, Limits
from engine.games import make_game
from engine.games.formats.images import to_png

PONG = ["NOOP", "FIRE", "RIGHT", "LEFT", "RIGHTFIRE", "LEFTFIRE"]


def make_frame(seed, height=210):
    rng = np.random.default_rng(seed)
    return rng.integers(256, size=(40, 3), dtype=np.uint8)[rng.integers(40, size=(height, 160))]


def make_atari(height=210):
    options = {"env": "ALE/Pong-v5", "actions": PONG, "frames": 4, "shrink": 4}
    return make_game("atari", options | {"height": height, "start": to_png(make_frame(0, height))})


def encode_image(image, kind="PNG", **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return base64.b64encode(file.getvalue()).decode()


def read_observation(frames, game=None):
    return (game or make_atari()).read({"frames": frames}).observation()


@pytest.mark.parametrize("height", [210, 214, 220, 230, 250])
def test_a_screen_is_the_mean_grey_of_each_block(height):
    frame = make_frame(1, height)
    rows = height // 4
    grey = np.asarray(Image.fromarray(frame).convert("L"))[: 4 * rows]
    expected = np.floor(grey.reshape(rows, 4, 40, 4).mean(axis=(1, 3)) + 0.5)
    assert read_observation([frame], make_atari(height)).tolist() == [expected.tolist()] * 4


def test_every_form_of_a_frame_gives_the_same_screen():
    frame = make_frame(2)
    image = Image.fromarray(frame)
    png = to_png(frame)
    forms = [encode_image(image.convert(mode)) for mode in ("RGB", "RGBA", "L", "LA")]
    forms += [encode_image(image.convert("P", palette=Image.Palette.ADAPTIVE)), frame.tolist()]
    forms += [np.asarray(image.convert(mode)).tolist() for mode in ("L", "RGBA")]
    forms += [f"data:image/png;base64,{png}", "\r\n".join(textwrap.wrap(png, 76)) + "\n"]
    forms += [png.rstrip("=").replace("+", "-").replace("/", "_"), np.asfortranarray(frame)]
    for form in forms:
        assert (read_observation([form]) == read_observation([frame])).all()


def test_a_short_history_repeats_its_first_frame_and_a_long_one_loses_its_oldest():
    a, b, c, d, e = map(make_frame, range(5))
    assert (read_observation([a, b]) == read_observation([a, a, a, b])).all()
    assert (
        read_observation(["never read", a, b, c, d, e]) == read_observation(np.stack([b, c, d, e]))
    ).all()
    assert (read_observation(deque([a, b]))[-1] == read_observation([b])[0]).all()


def test_a_pngs_metadata_is_not_inflated():
    frame = make_frame(0)
    metadata = PngImagePlugin.PngInfo()
    metadata.add_text("Comment", " " * 2 * PngImagePlugin.MAX_TEXT_CHUNK, zip=True)
    png = encode_image(Image.fromarray(frame), pnginfo=metadata)
    assert (read_observation([png]) == read_observation([frame])).all()


def make_corrupt_png():
    data = bytearray(base64.b64decode(to_png(make_frame(3))))
    data[-30] ^= 1
    return base64.b64encode(data).decode()


@pytest.mark.parametrize(
    ("frame", "cause"),
    [
        (to_png(make_frame(0, 84)), "210 high and 160 wide, not 84 and 160"),
        (make_frame(0).transpose(1, 0, 2).tolist(), "not 160 and 210"),
        (make_corrupt_png(), "not a whole PNG"),
        (to_png(make_frame(0))[:5000], "not a whole PNG"),
        (encode_image(Image.fromarray(make_frame(0)), "JPEG"), "not a whole PNG"),
        (encode_image(Image.new("I;16", (160, 210))), "8 bits"),
        ("é\ud800", "not a whole PNG"),
        ((make_frame(0) / 255).tolist(), "whole numbers"),
        ([[256] * 160] * 210, "0 to 255"),
        ([[[1, 2]] * 160] * 210, "1, 3 or 4"),
        ([[[1, 2, 3]] * 159 + [4]] * 210, "1, 3 or 4"),
        ([[0] * 160] * 209 + [[0]], "one length"),
        (make_frame(0).astype(float), "uint8"),
        (None, "a frame must be"),
        ([], "a frame must be"),
    ],
    ids=lambda value: (
        value if isinstance(value, str) and value.isascii() and len(value) < 50 else ""
    ),
)
def test_a_bad_frame_is_refused_by_its_index(frame, cause):
    with pytest.raises(InvalidRequest, match=cause) as error:
        read_observation([make_frame(0), frame])
    assert error.value.field == "state.frames[1]"


def test_a_huge_image_is_refused_before_it_is_decoded(monkeypatch):
    huge = encode_image(Image.new("1", (14_000, 14_000)))
    monkeypatch.setattr("PIL.ImageFile.ImageFile.load", None)
    with pytest.raises(InvalidRequest, match="not 14000 and 14000"):
        read_observation([huge])


def test_the_number_of_frames_is_limited():
    frames = [make_frame(0)] * 65
    with pytest.raises(InvalidRequest, match="the limit is 64 frames"):
        read_observation(frames)
    assert make_atari().read({"frames": frames}, Limits(max_frames=65)).observation().any()


def test_actions_go_by_the_games_own_names():
    position = make_atari().read({})
    assert position.spell(2) == "RIGHT"
    assert [position.parse(move) for move in (" right", "2")] == [2, 2]
    with pytest.raises(ValueError, match="not one of NOOP, FIRE"):
        position.parse("UP")


def test_lines_and_sample_observations_need_no_rules():
    game = make_atari()
    lines = np.array([[1, 2], [0, -1]], np.int32)
    assert game.read({}).spell_lines(lines) == [["FIRE", "RIGHT"], ["NOOP"]]
    observations = game.sample_observations(5, np.random.default_rng(0))
    assert (observations.shape, observations.dtype) == ((5, 4, 52, 40), np.uint8)
