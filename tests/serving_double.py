"""A stand-in for TF Serving on loopback. It follows the documented REST and gRPC protocols of Predict."""

import base64
import contextlib
import http.server
import json
import re
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import tensorflow as tf
from bare_session import Served
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

MAX_BATCH_SIZE = 64


class Double(prediction_service_pb2_grpc.PredictionServiceServicer):
    """Serves a version under the name `reid`, and those beside it if their models.config asks for all.

    The next `outages` requests are refused as unavailable.
    """

    def __init__(self, folder):
        self.served, self.outages, self.delay, self.requests = Served(folder), 0, 0, 0
        self.versions = {int(folder.name): self.served}
        if "model_version_policy { all {} }" in (folder.parent / "models.config").read_text():
            others = [path.parent for path in folder.parent.glob("*/saved_model.pb") if path.parent != folder]
            self.versions |= {int(path.name): Served(path) for path in others}

    def predict(self, name, version, signature, inputs):
        self.requests += 1
        time.sleep(self.delay)
        if self.outages:
            self.outages -= 1
            raise ConnectionError("unavailable")
        if name != "reid":
            raise LookupError(f"Servable not found for request: Latest({name})")
        if version and version not in self.versions:
            raise LookupError(f"Servable not found for request: Specific({name}, {version})")
        assert len({len(values) for values in inputs.values()}) == 1
        assert all(len(values) <= MAX_BATCH_SIZE for values in inputs.values())
        return self.versions.get(version, self.served).run(signature or "serving_default", inputs)

    def Predict(self, request, context):
        spec, inputs = request.model_spec, {key: tf.make_ndarray(value) for key, value in request.inputs.items()}
        try:
            expected = self.served.signatures[spec.signature_name].inputs
            assert all(tensor.dtype == expected[key].dtype for key, tensor in request.inputs.items())
            outputs = self.predict(spec.name, spec.version.value, spec.signature_name, inputs)
        except (ConnectionError, LookupError) as error:
            context.abort(
                grpc.StatusCode.NOT_FOUND if isinstance(error, LookupError) else grpc.StatusCode.UNAVAILABLE, str(error)
            )
        return predict_pb2.PredictResponse(outputs={key: tf.make_tensor_proto(each) for key, each in outputs.items()})

    def answer(self, path, text):
        body = json.loads(text, object_hook=lambda each: base64.b64decode(each["b64"]) if "b64" in each else each)
        name, version = re.fullmatch(r"/v1/models/([^/:]+)(?:/versions/(\d+))?:predict", path).groups(0)
        signature, given = body.get("signature_name", "serving_default"), body.get("instances", body.get("inputs"))
        if "instances" in body and isinstance(given[0], dict):
            given = {key: [row[key] for row in given] for key in given[0]}
        if not isinstance(given, dict):
            (only,) = self.served.signatures[signature].inputs
            given = {only: given}
        outputs = {
            key: (values.astype(str) if values.dtype == object else values).tolist()
            for key, values in self.predict(name, int(version), signature, given).items()
        }
        assert len(outputs) > 1  # The server leaves out the name of an only output.
        if "inputs" in body:
            return {"outputs": outputs}
        return {"predictions": [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]}


@contextlib.contextmanager
def serving(folder):
    """Yields the double, whose `urls` are by protocol."""
    double = Double(folder)

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            try:
                status, answer = 200, double.answer(self.path, self.rfile.read(int(self.headers["Content-Length"])))
            except (ConnectionError, LookupError) as error:
                status, answer = 404 if isinstance(error, LookupError) else 503, {"error": str(error)}
            with contextlib.suppress(ConnectionError):
                self.send_response(status)
                self.end_headers()
                self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    rpc = grpc.server(ThreadPoolExecutor(2), options=[("grpc.max_receive_message_length", np.iinfo(np.int32).max)])
    prediction_service_pb2_grpc.add_PredictionServiceServicer_to_server(double, rpc)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as rest:
        double.urls = {
            "rest": f"http://127.0.0.1:{rest.server_port}/v1/models/reid",
            "grpc": f"grpc://127.0.0.1:{rpc.add_insecure_port('127.0.0.1:0')}/reid",
        }
        rpc.start()
        threading.Thread(target=rest.serve_forever, daemon=True).start()
        try:
            yield double
        finally:
            rest.shutdown()
            rpc.stop(None).wait()
