"""TF Serving's Predict call, over REST and over gRPC."""

import base64
import json
import re
import urllib.parse
from collections.abc import Callable
from typing import Any

import numpy as np
import urllib3

from reid_keras.errors import ReidError

Tensors = dict[str, np.ndarray]
Predict = Callable[[str, Tensors], Tensors]

TIMEOUT_SECONDS = 60.0
ATTEMPTS = 4
BACKOFF_SECONDS = 0.25

_PATH = re.compile(r"(/.*?)??(?:/v1/models)?/([\w.-]+)(?:/versions/(\d+))?(?::predict)?/?")


def connect(url: str) -> Predict:
    """A function from a signature's name and its inputs to its outputs. Encoded images are arrays of objects."""
    try:
        parts = urllib.parse.urlsplit(url)
        path = _PATH.fullmatch(parts.path)
        if not (path and parts.hostname) or parts.port == 0 or parts.query or "@" in parts.netloc:
            raise ValueError
    except ValueError as error:
        raise ReidError(
            "--model is no served model's URL. Write http://HOST:8501/v1/models/NAME or grpc://HOST:8500/NAME."
        ) from error
    prefix, name, version = path.groups("")
    if parts.scheme == "grpc":
        return _Grpc(url, parts.netloc, name, version)
    pinned = version and f"/versions/{version}"
    return _Rest(url, f"{parts.scheme}://{parts.netloc}{prefix}/v1/models/{name}{pinned}:predict")


def _failure(url: str, reason: object) -> ReidError:
    return ReidError(
        f"--model={url} failed: {str(reason)[:300]!a}. Check that TF Serving runs there, with a model of that name "
        "from the export command."
    )


class _Rest:
    def __init__(self, url: str, endpoint: str) -> None:
        self._url = url
        self._endpoint = endpoint
        # A prediction changes nothing, so it may be repeated. A redirect would send the pictures elsewhere.
        retries = urllib3.Retry(
            ATTEMPTS - 1,
            allowed_methods=None,
            status_forcelist=(429, 502, 503, 504),
            backoff_factor=BACKOFF_SECONDS,
            respect_retry_after_header=False,
        )
        self._pool = urllib3.PoolManager(retries=retries, timeout=TIMEOUT_SECONDS, maxsize=4)

    def __call__(self, signature: str, inputs: Tensors) -> Tensors:
        body = {"signature_name": signature, "inputs": {name: _as_json(values) for name, values in inputs.items()}}
        try:
            response = self._pool.request("POST", self._endpoint, json=body, redirect=False)
            if response.status != 200:
                raise _failure(self._url, f"{response.status} {response.data.decode(errors='replace')}")
            return {name: np.array(values) for name, values in response.json()["outputs"].items()}
        except (urllib3.exceptions.HTTPError, ValueError, KeyError, TypeError, AttributeError) as error:
            raise _failure(self._url, getattr(error, "reason", error)) from error


def _as_json(values: np.ndarray) -> Any:
    if values.dtype == object:
        return [{"b64": base64.b64encode(value).decode()} for value in values]
    return values.tolist()


class _Grpc:
    def __init__(self, url: str, target: str, name: str, version: str) -> None:
        import grpc
        from tensorflow_serving.apis import prediction_service_pb2_grpc

        self._url = url
        self._spec = {"name": name} | ({"version": {"value": int(version)}} if version else {})
        retries = {
            "maxAttempts": ATTEMPTS,
            "initialBackoff": f"{BACKOFF_SECONDS}s",
            "maxBackoff": "2s",
            "backoffMultiplier": 2,
            "retryableStatusCodes": ["UNAVAILABLE"],
        }
        options = {
            "grpc.service_config": json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": retries}]}),
            "grpc.service_config_disable_resolution": 1,
            "grpc.enable_http_proxy": 0,
            "grpc.max_receive_message_length": -1,
            "grpc.per_rpc_retry_buffer_size": 2**27,
        }
        self._stub = prediction_service_pb2_grpc.PredictionServiceStub(
            grpc.insecure_channel(target, list(options.items()))
        )

    def __call__(self, signature: str, inputs: Tensors) -> Tensors:
        import grpc
        import tensorflow as tf

        try:
            response = self._stub.Predict(predict_request(signature, inputs, **self._spec), timeout=TIMEOUT_SECONDS)
        except grpc.RpcError as error:
            raise _failure(self._url, f"{error.code().name} {error.details()}") from error
        outputs = {name: tf.make_ndarray(tensor) for name, tensor in response.outputs.items()}
        return {name: values.astype(str) if values.dtype == object else values for name, values in outputs.items()}


def predict_request(signature: str, inputs: Tensors, **model_spec: Any) -> Any:
    import tensorflow as tf
    from tensorflow_serving.apis.predict_pb2 import PredictRequest

    tensors = {name: tf.make_tensor_proto(values) for name, values in inputs.items()}
    return PredictRequest(model_spec={"signature_name": signature, **model_spec}, inputs=tensors)
