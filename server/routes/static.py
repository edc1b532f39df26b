"""The web page at `/`, and its files under `/page/`."""

from pathlib import Path

import chess.svg
from fastapi import APIRouter, Response
from starlette.exceptions import HTTPException

PAGE_DIRECTORY = Path(__file__).parents[1] / "page"
MEDIA_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
INDEX_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}


def load_page_files() -> dict[str, bytes]:
    """Return the files of PAGE_DIRECTORY and python-chess's piece images, by relative path."""
    paths = (path for path in PAGE_DIRECTORY.rglob("*") if path.suffix in MEDIA_TYPES)
    files = {path.relative_to(PAGE_DIRECTORY).as_posix(): path.read_bytes() for path in paths}
    for symbol in "PNBRQKpnbrqk":
        name = f"{'white' if symbol.isupper() else 'black'}-{symbol.lower()}.svg"
        files[name] = chess.svg.piece(chess.Piece.from_symbol(symbol)).encode()
    return files


def create_router() -> APIRouter:
    router = APIRouter(include_in_schema=False)
    files = load_page_files()

    @router.get("/")
    async def get_index() -> Response:
        return Response(files["index.html"], headers=INDEX_HEADERS, media_type="text/html")

    @router.get("/page/{name:path}")
    async def get_page_file(name: str) -> Response:
        if name not in files:
            raise HTTPException(404)
        return Response(files[name], media_type=MEDIA_TYPES[Path(name).suffix])

    return router
