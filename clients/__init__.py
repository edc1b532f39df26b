"""Clients of the engine: the Python HTTP client, game protocols and commands."""

from clients.http import AsyncClient, Client

__all__ = ["AsyncClient", "Client"]
