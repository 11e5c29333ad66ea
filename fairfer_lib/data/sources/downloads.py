"""The store of verified downloads, in which a file is named by its checksum."""

import hashlib
import logging
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

import pooch
import requests
from filelock import FileLock
from requests.adapters import HTTPAdapter, Retry
from tqdm import tqdm

from fairfer_lib._utils.errors import InputError
from fairfer_lib._utils.files import cache_root
from fairfer_lib.data.sources.archives import members
from fairfer_lib.data.sources.source import File

CONNECTIONS = 4
TIMEOUT_SECONDS = 30
ATTEMPTS = 3
# A host that is asked for thousands of small files may answer "too many requests" for a while.
RETRY = Retry(
    total=5,
    connect=1,
    read=1,
    backoff_factor=1,
    status_forcelist=(429, 500, 502, 503, 504),
    respect_retry_after_header=False,
    raise_on_status=False,
)

# pooch would announce each of the thousands of files.
pooch.get_logger().setLevel(logging.WARNING)


def _store() -> Path:
    store = cache_root() / "downloads"
    store.mkdir(parents=True, exist_ok=True)
    return store


def adopt(brought: Path, files: Sequence[File]) -> int:
    """Store those of ``files`` that ``brought`` is or holds, under whatever names, and count them."""
    store, sizes, checksums = _store(), {file.size for file in files}, {file.sha256 for file in files}
    found = set()

    def keep(content: bytes) -> None:
        if (checksum := hashlib.sha256(content).hexdigest()) in checksums:
            (store / checksum).write_bytes(content)
            found.add(checksum)

    with FileLock(store / ".lock"):
        if brought.is_file() and brought.stat().st_size in sizes:
            keep(brought.read_bytes())
        if not found:
            for _, content in members(brought, lambda _, size: size in sizes):
                keep(content)
    return sum(file.sha256 in found for file in files)


def fetch(files: Sequence[File], label: str) -> dict[str, Path]:
    """The path of each file by name, having downloaded what the store lacks. Stops at the first failure."""
    store, stopped, counting = _store(), threading.Event(), threading.Lock()
    distinct = {file.sha256: file for file in files}.values()
    with (
        FileLock(store / ".lock"),
        requests.Session() as session,
        tqdm(total=sum(file.size for file in distinct), desc=label, unit="B", unit_scale=True) as bar,
        ThreadPoolExecutor(CONNECTIONS) as pool,
    ):
        for scheme in "https://", "http://":
            session.mount(scheme, HTTPAdapter(max_retries=RETRY))

        def retrieve(file: File) -> None:
            shown = 0

            def progress(held: int) -> None:
                nonlocal shown
                if stopped.is_set():
                    raise KeyboardInterrupt
                with counting:
                    bar.update(held - shown)
                shown = held

            _retrieve(file, store, session, progress)
            progress(file.size)

        try:
            for done in as_completed([pool.submit(retrieve, file) for file in distinct]):
                done.result()
        finally:
            stopped.set()
            pool.shutdown(cancel_futures=True)
    return {file.name: store / file.sha256 for file in files}


def _retrieve(file: File, store: Path, session: requests.Session, progress: Callable[[int], None]) -> None:
    part = store / f"{file.sha256}.part"

    # pooch's own downloader opens a connection for each file, and starts a broken one afresh.
    def downloader(url: str, target: str, _: object) -> None:
        for attempt in range(1, ATTEMPTS + 1):
            with _request(file, part, session) as response:
                try:
                    _receive(response, part, file.size, progress)
                    break
                except requests.RequestException:
                    if attempt == ATTEMPTS:
                        raise
        part.replace(target)

    try:
        pooch.retrieve(file.url, f"sha256:{file.sha256}", file.sha256, store, downloader=downloader)
    except requests.RequestException as error:
        if (answer := error.response) is not None:
            raise InputError(f"{file.url} answered {answer.status_code} {answer.reason}.") from None
        raise InputError(
            f"{file.url} could not be reached, or the connection was lost ({type(error).__name__})."
        ) from None
    except ValueError:
        raise InputError(
            f"{file.url} sent a file with the wrong checksum, which was discarded. "
            f"The right one has {file.size:,} bytes and the SHA-256 {file.sha256}."
        ) from None


def _request(file: File, part: Path, session: requests.Session) -> requests.Response:
    held = part.stat().st_size if part.exists() else 0
    # A range counts the bytes as they are sent, so they must not be compressed on the way.
    headers = {"Accept-Encoding": "identity"} | ({"Range": f"bytes={held}-"} if 0 < held < file.size else {})
    response = session.get(file.url, headers=headers, stream=True, timeout=TIMEOUT_SECONDS)
    if response.status_code == requests.codes.range_not_satisfiable:
        part.unlink(missing_ok=True)
    response.raise_for_status()
    return response


def _receive(response: requests.Response, part: Path, size: int, progress: Callable[[int], None]) -> None:
    with part.open("ab" if response.status_code == requests.codes.partial_content else "wb") as stream:
        for block in response.iter_content(1 << 16):
            stream.write(block)
            if stream.tell() > size:
                return
            progress(stream.tell())
