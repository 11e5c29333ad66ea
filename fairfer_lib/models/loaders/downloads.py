"""Which version of a published model a name stands for, found without importing torch.

A download's address is ``hf-hub:owner/name``, perhaps with ``@revision``, or the path of a downloaded file.
A version is None where it is not known.
"""

from pathlib import Path
from urllib.parse import urlparse

from fairfer_lib._utils.files import file_fingerprint

HUB = "hf-hub:"


def torch_download(url: str) -> str:
    """The address of the file in which torch keeps what it fetched from ``url``."""
    import torch

    return str(Path(torch.hub.get_dir(), "checkpoints", Path(urlparse(url).path).name).absolute())


def local_version(address: str) -> str | None:
    """The version that this machine last fetched: a hub commit, or the fingerprint of a file."""
    if address.startswith(HUB):
        snapshot = _snapshot(*_repository_and_revision(address))
        return snapshot.name if snapshot.is_dir() else None
    return file_fingerprint(address) if Path(address).is_file() else None


def current_version(address: str) -> str | None:
    """The version that loading the model would give now: the hub's or, offline, the local one."""
    if not address.startswith(HUB):
        return local_version(address)
    from huggingface_hub import hf_hub_download

    repository, revision = _repository_and_revision(address)
    files = [file for file in _snapshot(repository, revision).glob("*") if file.is_file()]
    if not files:
        return None
    # The client asks for the revision's commit, and fetches the file only if it has changed.
    smallest = min(files, key=lambda file: file.stat().st_size)
    try:
        return Path(hf_hub_download(repository, smallest.name, revision=revision)).parent.name
    except Exception:  # The hub client's errors share no base class. Loading will report the cause.
        return None


def _repository_and_revision(address: str) -> tuple[str, str]:
    repository, _, revision = address.removeprefix(HUB).partition("@")
    return repository, revision or "main"


def _snapshot(repository: str, revision: str) -> Path:
    """A revision's folder, in the documented layout of the hub client's cache."""
    from huggingface_hub.constants import HF_HUB_CACHE

    folder = Path(HF_HUB_CACHE, "--".join(["models", *repository.split("/")]))
    branch = folder / "refs" / revision
    return folder / "snapshots" / (branch.read_text().strip() if branch.is_file() else revision)
