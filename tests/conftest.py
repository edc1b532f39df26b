import pytest

from engine import Engine
from tests.helpers.servers import serve_in_thread
from training.external.engine_process import find_program


def pytest_collection_modifyitems(items):
    """Run the training tests first: they are the longest, and would leave other workers idle."""
    items.sort(key=lambda item: not item.nodeid.startswith("tests/training"))


@pytest.fixture(scope="session")
def engine():
    with Engine(device="cpu", threads=1) as engine:
        yield engine


@pytest.fixture(scope="session")
def url(engine):
    with serve_in_thread(engine) as url:
        yield url


@pytest.fixture(scope="session")
def stockfish():
    return find_program("stockfish") or pytest.skip("Stockfish is not installed")
