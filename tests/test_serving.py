import io
import json
import os
import re
import shutil
import socket
import subprocess
import time

import numpy as np
import pytest
import tensorflow as tf
from conftest import ROOT
from google.protobuf import text_format
from numpy.testing import assert_allclose
from PIL import ExifTags, Image
from serving_double import serving
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog
from tensorflow_serving.config.model_server_config_pb2 import ModelServerConfig

import reid_keras
from reid_keras.errors import ReidError
from reid_keras.inference import transports

PROTOCOLS = pytest.mark.parametrize("protocol", ["rest", "grpc"])


@pytest.fixture(scope="module")
def local(trained_run):
    return reid_keras.load(trained_run, "float32")


@pytest.fixture(autouse=True)
def quick_retries(monkeypatch, server):
    monkeypatch.setattr(transports, "BACKOFF_SECONDS", 0.01)
    server.outages = server.delay = server.requests = 0


@pytest.fixture
def photos(tiny_dataset, tmp_path):
    records = tiny_dataset.gallery
    for row, (image, person) in enumerate(zip(records.images[:40], records.identities, strict=False)):
        (tmp_path / "photos" / person).mkdir(parents=True, exist_ok=True)
        (tmp_path / "photos" / person / f"{row}.jpg").write_bytes(image)
    return tmp_path / "photos"


def saved(picture, format, **options):
    picture.save(file := io.BytesIO(), format, **options)
    return file.getvalue()


def test_a_server_reads_files_as_the_commands_do(server, local, tiny_dataset):
    picture, files = Image.open(io.BytesIO(tiny_dataset.query.images[0])), []
    for orientation in range(1, 9):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[ExifTags.Base.Orientation] = orientation
        files.append(saved(picture, "JPEG", exif=exif))
    files += [saved(picture.convert(mode), "PNG") for mode in ("RGBA", "L", "P")]
    files += [saved(picture, "BMP"), saved(picture, "WEBP", lossless=True), saved(picture.convert("CMYK"), "JPEG")]
    answer = server.served.run("serving_default", {"images": files})
    assert np.sum(answer["embedding"] * local.embed(files), axis=1).min() > 0.9999


@pytest.mark.parametrize("format", ["JPEG", "PNG"])
def test_a_batch_of_only_bad_images_is_flagged(server, format):
    huge = saved(Image.new("L", (5001, 5001)), format)
    answer = server.served.run("serving_default", {"images": [b"", huge, huge[:20]]})
    assert (answer["valid"].any(), answer["embedding"].any(), answer["embedding"].shape) == (False, False, (3, 512))


def test_bad_rows_leave_the_others_alone(server, rng):
    run, features = server.served.run, rng.normal(size=(5, 4, 512)) / 22
    features[1, 2], features[4, 1] = np.nan, 1e30
    answer = run("rerank", {"probe": features[:, 0], "candidates": features, "count": [4, 4, 0, 5, 4]})
    alone = run("rerank", {"probe": features[:1, 0], "candidates": features[:1], "count": [4]})
    assert answer["valid"].tolist() == [True, False, False, False, False]
    assert_allclose(answer["scores"], np.pad(alone["scores"], ((0, 4), (0, 0))), atol=1e-5)
    answer = run("embed_pixels", {"pixels": np.ones((3, 9, 9, 3)), "size": [[9, 9], [0, 9], [9, 10]]})
    assert answer["valid"].tolist() == answer["embedding"].any(axis=1).tolist() == [True, False, False]


def test_the_warm_up_requests_run_and_the_server_config_parses(server, trained_run):
    records = tf.data.TFRecordDataset(str(trained_run / "saved_model/1/assets.extra/tf_serving_warmup_requests"))
    requests = [PredictionLog.FromString(record.numpy()).predict_log.request for record in records]
    assert len(requests) == 6
    for request in requests:
        outputs = server.Predict(request, None).outputs
        assert "valid" not in outputs or tf.make_ndarray(outputs["valid"]).all()
    config = text_format.Parse((trained_run / "saved_model/models.config").read_text(), ModelServerConfig())
    assert config.model_config_list.config[0].name == "reid"


@PROTOCOLS
def test_commands_through_a_server_equal_local_ones(protocol, server, trained_run, photos, tmp_path, command, refusal):
    query, results = next(photos.rglob("3.jpg")), []
    for name, model in (("far", server.urls[protocol]), ("near", trained_run)):
        flags, gallery = [f"--model={model}", "--precision=float32"], f"--gallery={tmp_path}/{name}"
        command("embed", *flags, f"--images={photos}", f"--output={tmp_path}/{name}.npz")
        command("index", *flags, f"--images={photos}", gallery)
        results.append(json.loads(command("search", *flags, gallery, f"--query={query}", "--json"))["results"][0])
    far, near = (dict(np.load(tmp_path / f"{name}.npz")) for name in ("far", "near"))
    assert far["model_id"] == near["model_id"]
    assert_allclose(far["features"], near["features"], atol=1e-4)
    assert [hit["name"] for hit in results[0]["hits"]] == [hit["name"] for hit in results[1]["hits"]]
    assert_allclose(*([hit["score"] for hit in result["hits"]] for result in results), atol=0.02)
    # A gallery remembers no server, so opening one never sends a picture anywhere.
    assert "Give its server or its run" in refusal("search", f"--gallery={tmp_path}/far", f"--query={query}")
    (photos / "broken.jpg").write_bytes(query.read_bytes()[:900])
    flags = [f"--model={server.urls[protocol]}", f"--images={photos}", f"--output={tmp_path}/x.npz"]
    assert "broken.jpg: cut short" in refusal("embed", *flags)


def test_the_rest_client_needs_no_tensorflow(server, photos, fresh_python):
    code = "import sys; sys.modules['tensorflow'] = None; from reid_keras.cli.main import main; sys.exit(main())"
    flags = [f"--model={server.urls['rest']}", f"--images={photos}", "--gallery=people"]
    assert "Added 40" in fresh_python(code, "index", *flags)


@PROTOCOLS
def test_retries_and_waits_are_bounded(protocol, server, monkeypatch):
    url = server.urls[protocol]
    server.outages = transports.ATTEMPTS - 1
    assert reid_keras.load(url).feature_size == 512
    server.outages, server.requests = 100, 0
    with pytest.raises(ReidError, match="Check that TF Serving runs"):
        reid_keras.load(url)
    assert server.requests == transports.ATTEMPTS
    server.outages = 0
    with pytest.raises(ReidError, match="Servable not found"):
        reid_keras.load(url + "2")
    server.delay = 0.3
    monkeypatch.setattr(transports, "TIMEOUT_SECONDS", 0.05)
    with pytest.raises(ReidError, match=r"timed out|DEADLINE"):
        reid_keras.load(url)
    time.sleep(server.delay)


def test_a_server_that_changes_its_model_is_noticed(server, photos):
    client = reid_keras.load(server.urls["rest"] + "/versions/1:predict")
    client.model_id = "that of the version before"
    with pytest.raises(ReidError, match="now serves another model"):
        client.embed(photos)


@pytest.mark.parametrize(
    "url", ["http://", "http://127.0.0.1:1", "grpc://127.0.0.1:x/reid", "http://a:b@127.0.0.1:1/reid"]
)
def test_a_malformed_url_is_refused(url):
    with pytest.raises(ReidError, match="no served model's URL"):
        reid_keras.load(url)


@pytest.mark.skipif(not shutil.which("tensorflow_model_server"), reason="tensorflow_model_server is not on the PATH")
def test_the_real_server(trained_run, local, photos):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        rpc, rest = first.getsockname()[1], second.getsockname()[1]
    base = trained_run / "saved_model"
    flags = [f"--port={rpc}", f"--rest_api_port={rest}", "--model_name=reid", f"--model_base_path={base}"]
    flags += ["--enable_batching", f"--batching_parameters_file={base}/batching.config"]
    with subprocess.Popen(["tensorflow_model_server", *flags], stderr=subprocess.PIPE, text=True) as process:
        try:
            assert any("Exporting HTTP/REST API" in line for line in process.stderr)
            pair = sorted(photos.rglob("*.jpg"))[:2]
            for url in (f"http://127.0.0.1:{rest}/v1/models/reid", f"grpc://127.0.0.1:{rpc}/reid"):
                client = reid_keras.load(url)
                assert_allclose(client.embed(photos), local.embed(photos), atol=1e-3)
                assert client.compare(*pair).probability == pytest.approx(local.compare(*pair).probability, abs=1e-2)
        finally:
            process.kill()


def test_an_empty_batch_has_an_empty_answer(server):
    none, features = np.empty(0, object), np.empty((0, 3, 512))
    requests = {
        "serving_default": {"images": none},
        "features": {"images": none},
        "compare": {"first": none, "second": none},
        "embed_pixels": {"pixels": np.empty((0, 9, 9, 3)), "size": np.empty((0, 2))},
        "rerank": {"probe": features[:, 0], "candidates": features, "count": []},
        "affinities": {"left": features, "right": features},
    }
    for signature, inputs in requests.items():
        assert {len(values) for values in server.served.run(signature, inputs).values()} == {0}


def test_a_count_past_the_requests_own_candidates_is_invalid_also_when_padded(server, rng):
    features = np.pad(rng.normal(size=(2, 3, 512)) / 22, ((0, 0), (0, 2), (0, 0)))
    answer = server.served.run("rerank", {"probe": features[:, 0], "candidates": features, "count": [3, 4]})
    assert answer["valid"].tolist() == [True, False]


def test_older_versions_stay_served(trained_run, tmp_path):
    shutil.copytree(trained_run / "saved_model", tmp_path / "s", copy_function=os.symlink)
    (tmp_path / "s" / "2").symlink_to("1")
    with serving(tmp_path / "s" / "2") as double:
        assert reid_keras.load(double.urls["rest"] + "/versions/1").feature_size == 512
        with pytest.raises(ReidError, match="Servable not found"):
            reid_keras.load(double.urls["grpc"] + "/versions/3")


def test_the_manuals_server_is_pinned_and_waits_as_long_as_the_client():
    manual = (ROOT / "docs" / "serving.md").read_text()
    assert re.search(r"tensorflow/serving:\d", manual)
    assert f"--rest_api_timeout_in_ms={transports.TIMEOUT_SECONDS * 1000:.0f}" in manual
