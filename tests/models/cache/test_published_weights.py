"""After a publisher replaces a model's weights, the cache does not answer for the old ones."""

import hashlib
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import timm
import torch
import torchvision
from huggingface_hub import constants

from fairfer_lib._utils.errors import InputError
from fairfer_lib.models.cache.embed import embed
from fairfer_lib.models.loaders import kinds
from fairfer_lib.models.spec import ModelSpec

INPUT = {"size": 32, "mean": 0.4, "std": 0.3}


class HubRequest(BaseHTTPRequestHandler):
    """Serves the files of the server's ``folder`` as the newest commit of every repository."""

    def do_HEAD(self):
        if not self.server.folder.exists():  # The hub is out of reach.
            return b""
        files = {file.name: file.read_bytes() for file in sorted(self.server.folder.iterdir())}
        content = files.get(self.path.rpartition("/")[2])
        self.send_response(404 if content is None else 200)
        self.send_header("X-Repo-Commit", hashlib.sha1(b"".join(files.values())).hexdigest())
        self.send_header("Content-Length", len(content or b""))
        if content is None:
            self.send_header("X-Error-Code", "EntryNotFound")
        else:
            self.send_header("ETag", hashlib.sha1(content).hexdigest())
        self.end_headers()
        return content or b""

    def do_GET(self):
        self.wfile.write(self.do_HEAD())

    def log_message(self, *_):
        pass


@pytest.fixture
def published(tmp_path, monkeypatch):
    """The folder that a local stand-in for the hub serves."""
    with ThreadingHTTPServer(("127.0.0.1", 0), HubRequest) as server:
        server.folder = tmp_path / "published"
        server.folder.mkdir()
        address = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setattr(constants, "ENDPOINT", address)
        template = address + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server.folder
        server.shutdown()


@pytest.fixture
def loads(monkeypatch):
    """The model files that really were loaded."""
    specs, load = [], kinds.load_network
    monkeypatch.setattr(kinds, "load_network", lambda spec: specs.append(spec) or load(spec))
    return specs


def publish_timm(folder):
    timm.models.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)


def publish_transformers(folder):
    transformers = pytest.importorskip("transformers")
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1])
    transformers.ResNetForImageClassification(config).save_pretrained(folder)


@pytest.mark.parametrize(
    ("keys", "publish"),
    [
        ({"architecture": "test_resnet", "pretrained": True}, publish_timm),
        ({"architecture": "hf-hub:owner/name@beta", "pretrained": True}, publish_timm),
        ({"transformers": "owner/name"}, publish_transformers),
    ],
)
def test_a_hub_model_that_is_updated(images, published, computed, loads, monkeypatch, keys, publish):
    spec = ModelSpec(**keys, input=INPUT)
    publish(published)
    old = embed(images, spec)
    embed(images, spec)
    assert (len(loads), sum(computed)) == (1, 48)

    (published / "README.md").write_text("A commit that leaves the weights alone.")
    assert embed(images, spec).provenance == old.provenance
    assert sum(computed) == 48

    publish(published)
    new = embed(images, spec)
    assert new.provenance["model"] != old.provenance["model"]
    assert not np.allclose(new.embeddings, old.embeddings)

    loads.clear()
    shutil.rmtree(published)
    for told in False, True:
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", told)
        np.testing.assert_array_equal(embed(images, spec).embeddings, new.embeddings)
    assert not loads


def test_offline_the_weights_are_those_last_fetched_by_any_program(images, published, monkeypatch, tmp_path):
    spec = ModelSpec(architecture="test_resnet", pretrained=True, input=INPUT)
    publish_timm(published)
    old = embed(images, spec)
    publish_timm(published)
    timm.create_model("test_resnet", pretrained=True)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert not np.allclose(embed(images, spec).embeddings, old.embeddings)

    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "nothing fetched"))
    with pytest.raises(InputError, match="cannot build test_resnet with pretrained weights"):
        embed(images, spec)


def test_torchvisions_weights_are_known_by_their_downloaded_file(images, loads, tmp_path, monkeypatch):
    name, found = "shufflenet_v2_x0_5", []
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    file = tmp_path / "hub/checkpoints" / Path(torchvision.models.get_model_weights(name).DEFAULT.url).name
    file.parent.mkdir(parents=True)
    for _ in range(2):
        torch.save(torchvision.models.get_model(name).state_dict(), file)
        found += [embed(images, ModelSpec(torchvision=name, pretrained=True, input=INPUT)) for _ in range(2)]
    assert len({table.provenance["model"] for table in found}) == len(loads) == 2
