"""Flags and environment variables."""

from pathlib import Path

import pytest

from engine import SetupError
from server.settings import read_settings


def test_defaults_are_restrictive_and_flags_override_environment_variables():
    defaults = read_settings([], {})
    assert (defaults.host, defaults.cors_origin, defaults.token) == ("127.0.0.1", [], None)
    variables = {"MUZERO_PORT": " 81", "MUZERO_MAX_MOVES": "7", "MUZERO_MODEL": "a=x, b = y z"}
    variables |= {
        "MUZERO_ACCESS_LOG": "False",
        "MUZERO_TOKEN": "secret-token\r\n",
        "MUZERO_HOST": "::",
    }
    settings = read_settings(["--port", "82", "--cors-origin", "HTTPS://A.org/"], variables)
    assert (settings.port, settings.max_moves, settings.access_log) == (82, 7, False)
    assert settings.model_directories == {"a": Path("x"), "b": Path("y z")}
    assert settings.token.get_secret_value() == "secret-token"
    assert settings.cors_origin == ["https://a.org"]
    assert "secret-token" not in repr(settings)
    assert read_settings(["--host", "0.0.0.0", "--allow-anonymous"], {}).host == "0.0.0.0"


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        (["--host", "0.0.0.0"], "other machines"),
        (["--host", ""], "other machines"),
        (["--host", "0.0.0.0", "--token", " "], "--token: .*not empty"),
        (["--port", "70000"], "--port"),
        (["--device", "cuda:0,gpu"], "--device: expected auto"),
        (["--max-batch", "many"], "--max-batch"),
        (["--model", "directory"], "NAME=PATH"),
        (["--model", "a=x", "--model", "a=y"], "same name"),
        (["--log-format", "xml"], "--log-format: .*'json'"),
        (["--cors-origin", "example.org"], "scheme and host"),
        (["--allowed-host", "https://example.org"], "--allowed-host: expected a host name"),
    ],
)
def test_the_error_names_the_invalid_setting(argv, cause):
    with pytest.raises(SetupError, match=cause):
        read_settings(argv, {})


def test_the_variables_of_a_kubernetes_service_are_ignored():
    variables = {
        "MUZERO_PORT": "tcp://10.0.0.1:80",
        "MUZERO_PORT_80_TCP": "tcp://10.0.0.1:80",
        "MUZERO_PORT_80_TCP_PORT": "80",
        "MUZERO_SERVICE_HOST": "10.0.0.1",
        "MUZERO_SERVICE_PORT": "80",
    }
    assert read_settings([], variables) == read_settings([], {})


@pytest.mark.parametrize(
    ("argv", "expected"),
    [
        ([], True),
        (["--token", "secret-token"], False),
        (["--host", "0.0.0.0", "--allow-anonymous"], False),
        (["--host", "0.0.0.0", "--allow-anonymous", "--allowed-host", "muzero"], True),
    ],
)
def test_the_host_header_is_checked_on_tokenless_loopback_or_on_request(argv, expected):
    assert read_settings(argv, {}).checks_host == expected
