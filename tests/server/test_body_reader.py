"""Content types, and the limits on a body."""

import socket

import httpx
import pytest


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_content_type_is_required_only_with_an_origin_header(http, encoding):
    body = '{"model": "connect4",\r\n"simulations": 0.0}\r\n'.encode(encoding)
    assert http.post("/act", content=body).status_code == 200
    headers = {"Origin": "null", "Content-Type": "text/plain"}
    assert http.post("/act", content=body, headers=headers).status_code == 422


def test_an_incomplete_body_times_out(url, monkeypatch):
    monkeypatch.setattr("server.body_reader.READ_TIMEOUT_SECONDS", 0.05)
    with socket.create_connection(("127.0.0.1", httpx.URL(url).port)) as connection:
        connection.sendall(b"POST /act HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\n{")
        assert connection.recv(100).startswith(b"HTTP/1.1 408")


def test_the_size_limit_applies_to_a_chunked_body(url):
    response = httpx.post(f"{url}/act", content=iter([b" " * (1 << 20)] * 5))
    assert response.status_code == 413
