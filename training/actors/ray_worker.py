"""An actor on a Ray cluster. A lost actor is replaced, and its call is retried."""

import logging
import os
import secrets
import socket
from collections.abc import Callable, Sequence
from typing import Any

from engine.errors import SetupError
from training.actors.actor import ActorConfig
from training.actors.ray_environment import get_ray_environment
from training.actors.worker import ActorError, ActorHost, Worker

MAX_RETRIES = 3  # per call; more failures suggest that the call itself kills the actor

log = logging.getLogger(__name__)


class RemoteActor:
    """The Ray actor class. Its processes have the title `ray::RemoteActor`."""

    def __init__(self, config: ActorConfig) -> None:
        self.host = ActorHost(config)

    def call(self, method: Callable[..., Any], *arguments: Any) -> tuple[Any]:
        return (self.host.call(method, arguments),)  # Ray would wrap and raise a bare exception


class Cluster:
    def __init__(self, address: str) -> None:
        """Connect to the head node at `address`. This machine must be one of the nodes."""
        host, _, port = address.rpartition(":")
        os.environ.update(get_ray_environment(host))
        try:
            # Fail fast: Ray itself retries for minutes.
            socket.create_connection((host, int(port)), timeout=5).close()
        except (OSError, ValueError, OverflowError) as error:
            raise SetupError(f"--ray: cannot connect to a cluster at {address}: {error}") from None
        import ray

        self.ray = ray
        try:
            ray.init(address, logging_level=logging.ERROR, log_to_driver=False)
        except Exception as error:  # its exceptions share no base class
            raise SetupError(f"--ray: cannot join the cluster at {address}: {error}") from None
        self.actor_class: Any = ray.remote(RemoteActor)
        self.core_count = int(ray.cluster_resources()["CPU"])

    def close(self) -> None:
        self.ray.shutdown()


class RayWorker(Worker):
    def __init__(self, cluster: Cluster, config: ActorConfig) -> None:
        self.ray = cluster.ray
        self.actor_class = cluster.actor_class
        self.config = config
        self._start_actor(reserved_cores=int(config.shard.rank < cluster.core_count))

    def _start_actor(self, reserved_cores: int) -> None:
        """With 0 `reserved_cores`, the actor shares a core instead of waiting for a free one."""
        options = self.actor_class.options(num_cpus=reserved_cores, scheduling_strategy="SPREAD")
        self.handle = options.remote(self.config)

    def send_request(self, method: Callable[..., Any], arguments: Sequence[Any]) -> None:
        self.last_request = method, arguments
        self.response_ref = self.handle.call.remote(method, *arguments)

    def has_response(self, timeout_seconds: float = 0) -> bool:
        return bool(self.ray.wait([self.response_ref], timeout=timeout_seconds)[0])

    def receive_response(self) -> Any:
        retry_count = 0
        while True:
            try:
                return self.ray.get(self.response_ref)[0]
            except self.ray.exceptions.RayError as error:
                if retry_count == MAX_RETRIES:
                    raise ActorError(
                        f"a worker died after {MAX_RETRIES} retries: {error}"
                    ) from None
            retry_count += 1
            log.warning("Actor %d was lost; starting a replacement.", self.config.shard.rank)
            self.close()
            # Its episodes in progress are lost, and the old seed would repeat its first ones.
            self.config = self.config._replace(seed=[*self.config.seed, secrets.randbits(32)])
            self._start_actor(reserved_cores=0)
            self.send_request(*self.last_request)

    def close(self) -> None:
        self.ray.kill(self.handle)
