"""Images in requests: base64 PNGs, nested lists and arrays."""

import base64
import io
import struct
import zlib
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, PngImagePlugin

from engine.time_sharing import yield_turn

Array = NDArray[Any]
INVALID_PIXELS_MESSAGE = "each pixel must be 1, 3 or 4 whole numbers from 0 to 255"
PNG_SIGNATURE_BYTES = 8


def to_png(pixels: Array) -> str:
    """Return uint8 [height, width] or [height, width, channels] as a base64 PNG."""
    file = io.BytesIO()
    is_grey = pixels.shape[2:] == (1,)  # Pillow takes one channel only without its axis
    Image.fromarray(pixels[:, :, 0] if is_grey else pixels).save(file, "PNG", compress_level=1)
    return base64.b64encode(file.getvalue()).decode()


def read_image(image: object, height: int, width: int) -> Array:
    """Return `image` as uint8 [height, width, channels], or raise ValueError."""
    if isinstance(image, str):
        pixels = read_png(image, height, width)
    elif isinstance(image, list):
        pixels = read_rows(image, height, width)
    elif isinstance(image, np.ndarray) and image.ndim in (2, 3):
        check_size(image.shape[:2], (height, width))
        if image.dtype != np.uint8:
            raise ValueError(f"an array must be of uint8, not of {image.dtype}")
        pixels = np.ascontiguousarray(image)
    else:
        raise ValueError("a frame must be a base64 PNG or rows of pixels")
    if pixels.size not in (height * width * channels for channels in (1, 3, 4)):
        raise ValueError(INVALID_PIXELS_MESSAGE)
    return pixels.reshape(height, width, -1)


def check_size(actual: tuple[int, ...], expected: tuple[int, int]) -> None:
    if actual != expected:
        sizes = "{} high and {} wide, not {} and {}".format(*expected, *actual)
        raise ValueError(f"this game's frames are {sizes}")


def remove_metadata(png: bytes) -> bytes:
    """Return `png` with only its critical chunks. Raise ValueError for a wrong checksum.

    Pillow skips the pixels' checksums, and inflates metadata, which may grow a thousandfold.
    """
    chunks = [png[:PNG_SIGNATURE_BYTES]]
    start = PNG_SIGNATURE_BYTES
    kind = b""
    while kind != b"IEND":
        yield_turn()
        length, kind = struct.unpack_from(">I4s", png, start)
        chunk = png[start : start + length + 12]  # length, kind, data and checksum
        if zlib.crc32(chunk[4:-4]) != int.from_bytes(chunk[-4:]):
            raise ValueError(f"the chunk at byte {start} has a wrong checksum")
        if kind[:1].isupper():
            chunks.append(chunk)
        start += len(chunk)
    return b"".join(chunks)


def read_png(text: str, height: int, width: int) -> Array:
    try:
        # Strip a data URL's header. Accept line breaks, missing padding and the URL-safe alphabet.
        data = base64.urlsafe_b64decode(text.rpartition(",")[2].encode() + b"==")
        image = PngImagePlugin.PngImageFile(io.BytesIO(remove_metadata(data)))
        if image.size == (width, height):
            image.load()
    except Exception:  # Pillow raises many exception types for corrupt files
        raise ValueError("it is not a whole PNG in base64") from None
    check_size((image.height, image.width), (height, width))
    if image.mode not in ("RGB", "RGBA", "P", "L", "LA"):
        raise ValueError("a grey PNG must have 8 bits a pixel")
    return np.asarray(image.convert("RGBA") if image.mode in ("P", "LA") else image)


def read_rows(rows: list[Any], height: int, width: int) -> Array:
    if not all(isinstance(row, list) for row in rows) or len(set(map(len, rows))) != 1:
        raise ValueError("a frame must be rows of pixels, all of one length")
    check_size((len(rows), len(rows[0])), (height, width))
    values = list(chain.from_iterable(rows))
    try:
        if isinstance(values[0], list):
            (_,) = set(map(len, values))
            values = list(chain.from_iterable(values))
        return np.frombuffer(bytes(values), np.uint8)
    except TypeError, ValueError:
        raise ValueError(INVALID_PIXELS_MESSAGE) from None
