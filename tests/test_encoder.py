"""Finding, loading and converting the encoder. The hub is a loopback server, and the network a tiny DINOv2."""

import hashlib
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from helpers import clean_environment, texture

from pipeline.errors import InputError
from pipeline.inference.second_look.crops import crop_around, picture_bounds
from pipeline.inference.second_look.embedding import Embedder
from pipeline.inference.second_look.encoders import find_for
from pipeline.inference.second_look.record import ENCODER, ENCODER_WEIGHTS
from pipeline.yolo.encoder import CONFIG, WEIGHTS, load_encoder, normalised

pytestmark = pytest.mark.slow


def against_hub(port, home, program):
    """What the program prints in a fresh process, with patient timeouts and a token in its environment."""
    own = {key: value for key, value in clean_environment().items() if not key.upper().startswith("HF_")}
    hub = {"HF_ENDPOINT": f"http://127.0.0.1:{port}", "HF_HOME": str(home), "NO_PROXY": "127.0.0.1"}
    hub |= {"HF_HUB_ETAG_TIMEOUT": "100000", "HF_TOKEN": "hf_secret"}
    done = subprocess.run([sys.executable, "-c", program], env=own | hub, capture_output=True, text=True, timeout=120)
    return done.stdout + done.stderr


def test_a_silent_hub_is_given_up_on(tmp_path):
    program = """
from pipeline.yolo import encoder
from pipeline.inference.second_look.encoders import find_for
encoder.HUB_SECONDS = 0.3
print(find_for("auto").left_out)
find_for("true")"""
    with socket.create_server(("127.0.0.1", 0)) as silent:
        printed = against_hub(silent.getsockname()[1], tmp_path, program)
    assert "The second look was left out at export: facebook/dinov2-small isn't on this machine" in printed
    assert "EncoderUnavailable" in printed


def test_it_is_downloaded_once_by_name_and_never_when_off(tmp_path):
    requests = []

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            requests.append((self.command, self.path, str(self.headers).lower()))
            self.send_response(200)
            self.send_header("X-Repo-Commit", "a" * 40)
            self.send_header("ETag", hashlib.sha256(self.path.rpartition("/")[2].encode()).hexdigest())
            self.send_header("Content-Length", "2")
            self.end_headers()

        def do_GET(self):
            self.do_HEAD()
            self.wfile.write(b"{}")

        def log_message(self, *_):
            pass

    off = "from pipeline.inference.second_look.encoders import find_for; print(find_for('false').folder)"
    find = (
        "from pipeline.yolo.encoder import find_encoder; print(*sorted(one.name for one in find_encoder().iterdir()))"
    )
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as hub:
        threading.Thread(target=hub.serve_forever, daemon=True).start()
        assert against_hub(hub.server_port, tmp_path, off).strip() == "None"
        assert not requests
        assert f"{CONFIG} {WEIGHTS}" in against_hub(hub.server_port, tmp_path, find)
        first_time = list(requests)
        assert f"{CONFIG} {WEIGHTS}" in against_hub(hub.server_port, tmp_path, find)
        hub.shutdown()
    assert requests == first_time
    assert {path.rpartition("/")[2] for _, path, _ in requests} == {CONFIG, WEIGHTS}
    assert not [headers for _, _, headers in requests if "hf_secret" in headers or "torch" in headers]


@pytest.fixture
def tiny(tmp_path):
    import torch
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, patch_size=14, image_size=224)
    Dinov2Model(config).save_pretrained(tmp_path / "tiny")
    return tmp_path / "tiny"


def test_the_converted_network_gives_torchs_tokens_and_a_damaged_one_is_made_again(tiny):
    import torch

    (find_for(str(tiny)).folder / ENCODER_WEIGHTS).write_bytes(b"damaged")
    frame = texture(0)
    crop = crop_around(frame, np.array([20.0, 10, 60, 50]), picture_bounds(frame))
    ours = Embedder(find_for(str(tiny)).folder / ENCODER).patches(crop).vectors
    rgb = torch.from_numpy(crop.pixels[..., ::-1].copy()).permute(2, 0, 1)[None] / 255
    theirs = torch.nn.functional.normalize(load_encoder(tiny)(normalised(rgb)).last_hidden_state[0, 1:]).numpy()
    assert (ours * theirs).sum(axis=1).min() > 0.999


def test_a_folder_without_the_right_weights_is_refused(tiny):
    import torch
    from safetensors.torch import save_file

    save_file({"other": torch.zeros(1)}, tiny / WEIGHTS, {"format": "pt"})
    with pytest.raises(InputError, match="doesn't hold a DINOv2"):
        find_for(str(tiny))
    (tiny / WEIGHTS).write_bytes(b"cut short")
    with pytest.raises(InputError, match="damaged"):
        find_for(str(tiny))
    (tiny / WEIGHTS).rename(tiny / "pytorch_model.bin")
    with pytest.raises(InputError, match=f"has no {WEIGHTS}"):
        find_for(str(tiny))
