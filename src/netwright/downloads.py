"""Downloads that are kept only when they are whole and right."""

import hashlib
from http.client import HTTPException
from pathlib import Path
from urllib.request import Request, urlopen

from filelock import FileLock

from netwright.errors import NetwrightError
from netwright.files import whole_file
from netwright.progress import progress

CHUNK_BYTES = 1 << 20
TIMEOUT_SECONDS = 30


def download(url: str, target: Path, checksum: str | None = None) -> Path:
    """Fetch `url` to `target`, unless it is there already. `checksum` reads "sha256:..." or "md5:...".

    Without a checksum, the file is only held to the length that the server announced.
    """
    target.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{target}.lock"):
        if not target.exists():
            with whole_file(target) as partial:
                _fetch(url, partial, target)
                if checksum and not _matches(partial, checksum):
                    raise NetwrightError(
                        f"The file from {url} has the wrong checksum and was discarded: try again, "
                        "or fetch it yourself and give its path."
                    )
    return target


def _matches(path: Path, checksum: str) -> bool:
    algorithm, expected = checksum.split(":")
    with path.open("rb") as file:
        return hashlib.file_digest(file, algorithm).hexdigest() == expected


def _fetch(url: str, partial: Path, target: Path) -> None:
    request = Request(url, headers={"User-Agent": "netwright"})
    try:
        with urlopen(request, timeout=TIMEOUT_SECONDS) as response, partial.open("wb") as file:
            announced = int(response.headers.get("Content-Length", 0))
            with progress(f"Downloading {target.name}", announced) as advance:
                while chunk := response.read(CHUNK_BYTES):
                    file.write(chunk)
                    advance(len(chunk) if announced else 0)
            if file.tell() < announced:
                raise ConnectionError(f"it broke off after {file.tell():,} of {announced:,} bytes")
    except (OSError, HTTPException) as error:
        raise NetwrightError(
            f"Cannot download {url} ({getattr(error, 'reason', error)}): try again, "
            "or fetch it yourself and give its path."
        ) from error
