"""The server's settings. Each is a flag, or the environment variable MUZERO_<NAME>."""

import argparse
import ipaddress
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Literal, Self, get_origin

from pydantic import Field, SecretStr, ValidationError, field_validator, model_validator

from engine import SetupError
from engine.cli import create_parser
from engine.contract import DEVICE_PATTERN, Limits
from engine.errors import describe_first_error

LogFormat = Literal["text", "json"]


class Settings(Limits):
    host: str = Field("127.0.0.1", description="the address to listen on")
    port: int = Field(8000, ge=0, le=65535, description="the port to listen on")
    device: str = Field("auto", description="auto, cpu, cuda, cuda:N or webgpu; or a list: A,B")
    model: list[str] = Field([], description="NAME=PATH: also serve and reload this directory")
    only: list[str] = Field([], description="serve only this model; repeat it for more")
    token: SecretStr | None = Field(None, description="require `Authorization: Bearer TOKEN`")
    allow_anonymous: bool = Field(False, description="allow a non-loopback host with no token")
    allowed_host: list[str] = Field([], description="also accept this name in the Host header")
    cors_origin: list[str] = Field([], description="allow cross-origin requests from this origin")
    workers: int = Field(1, ge=1, le=256, description="HTTP processes that share the engine")
    threads: int | None = Field(None, ge=1, description="per engine; default: cores / devices")
    max_body_mb: int = Field(
        4, ge=1, le=256, description="the size limit of a request body, in MiB"
    )
    drain_seconds: float = Field(10.0, ge=0, description="the timeout of searches after SIGTERM")
    access_log: bool = Field(True, description="log a line for each request")
    log_format: LogFormat = Field("text", description="text, or json: one object on each line")

    @field_validator("device")
    @classmethod
    def check_devices(cls, devices: str) -> str:
        names = [name.strip().lower() for name in devices.split(",")]
        if not all(re.fullmatch(DEVICE_PATTERN, name) for name in names):
            raise ValueError("expected auto, cpu, cuda, cuda:N or webgpu, or several with commas")
        return ",".join(names)

    @field_validator("model")
    @classmethod
    def check_models(cls, models: list[str]) -> list[str]:
        if not all(re.fullmatch(r"\s*[\w.-]{1,200}\s*=\s*\S.*", text) for text in models):
            raise ValueError("expected NAME=PATH, with letters, digits, . - _ in NAME")
        if len({text.partition("=")[0].strip() for text in models}) < len(models):
            raise ValueError("two models have the same name")
        return models

    @field_validator("only")
    @classmethod
    def normalize_names(cls, names: list[str]) -> list[str]:
        return [name.strip() for name in names]

    @field_validator("token", mode="before")
    @classmethod
    def check_token(cls, token: object) -> object:
        if isinstance(token, str) and not re.fullmatch(r"[!-~]+", token.strip()):
            raise ValueError("must be printable ASCII with no spaces, and not empty")
        return SecretStr(token.strip()) if isinstance(token, str) else token

    @field_validator("cors_origin")
    @classmethod
    def normalize_origins(cls, origins: list[str]) -> list[str]:
        """Return `origins` in the form of a browser's Origin header."""
        origins = [origin.strip().lower().removesuffix("/") for origin in origins]
        if not all(re.fullmatch(r"\*|[a-z][a-z0-9+.-]*://[^/\s]+", origin) for origin in origins):
            raise ValueError("expected a scheme and host, such as https://example.org, or *")
        return origins

    @field_validator("allowed_host")
    @classmethod
    def normalize_hosts(cls, hosts: list[str]) -> list[str]:
        if not all(re.fullmatch(r"\s*[\w.-]+(:\d+)?\s*", host, re.ASCII) for host in hosts):
            raise ValueError("expected a host name, such as muzero.example.org")
        return list(map(parse_host_name, hosts))

    @model_validator(mode="after")
    def check_authentication(self) -> Self:
        if not (is_loopback(self.host) or self.token or self.allow_anonymous):
            raise ValueError(
                "other machines could reach this --host: set MUZERO_TOKEN, or --allow-anonymous"
            )
        return self

    @property
    def checks_host(self) -> bool:
        """Whether to refuse unknown Host headers: by default, if only loopback guards the API."""
        return bool(self.allowed_host) or (is_loopback(self.host) and not self.token)

    @property
    def devices(self) -> list[str]:
        """The device of each engine process."""
        return self.device.split(",")

    @property
    def model_directories(self) -> dict[str, Path]:
        pairs = (text.split("=", 1) for text in self.model)
        return {name.strip(): Path(path.strip()).expanduser() for name, path in pairs}


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def parse_host_name(header: str) -> str:
    """Return the name or address in a Host header: lower case, without brackets or a port."""
    return re.sub(r"\.?(:\d*)?$", "", header.strip().lower()).strip("[]")


def read_settings(argv: Sequence[str], environment: Mapping[str, str] = os.environ) -> Settings:
    """A flag overrides its environment variable. In a variable, a list is comma-separated."""
    parser = create_parser(
        "muzero-serve",
        "Serve the bundled models, and any that are given, over HTTP.",
        epilog="Each flag is also an environment variable: --max-moves is MUZERO_MAX_MOVES.",
        argument_default=argparse.SUPPRESS,
    )
    fields: dict[str, object] = {}
    for name, field in Settings.model_fields.items():
        flag = "--" + name.replace("_", "-")
        is_list = get_origin(field.annotation) is list
        default_text = f" (default {field.default})" if field.default else ""
        help_text = f"{field.description}{default_text}"
        if field.annotation is bool:
            parser.add_argument(flag, action=argparse.BooleanOptionalAction, help=help_text)
        else:
            parser.add_argument(flag, action="append" if is_list else "store", help=help_text)
        value = environment.get(f"MUZERO_{name.upper()}")
        # Kubernetes sets MUZERO_PORT to the URL of any Service that is named `muzero`.
        if value is not None and not (name == "port" and "://" in value):
            fields[name] = list(filter(str.strip, value.split(","))) if is_list else value.strip()
    try:
        return Settings.model_validate(fields | vars(parser.parse_args(argv)), strict=False)
    except ValidationError as error:
        name, cause = describe_first_error(error)
        raise SetupError(f"--{name.replace('_', '-')}: {cause}" if name else cause) from None
