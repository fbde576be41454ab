"""Runs SavedModels as TF Serving does: in a session, by their SignatureDefs. As a script, it answers pickles."""

import pickle
import sys
import traceback

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

# Registered in Python, and missing from the server.
NOT_CORE = ("PyFunc", "Xla", "_Mkl", "Addons>", "IO>")


class Served:
    def __init__(self, folder):
        self.session = tf.compat.v1.Session(graph=tf.Graph())
        with self.session.graph.as_default():
            meta = tf.compat.v1.saved_model.load(self.session, ["serve"], str(folder))
        self.signatures, self.graph = meta.signature_def, meta.graph_def

    def run(self, name, inputs):
        signature = self.signatures[name]
        assert set(inputs) == set(signature.inputs)
        feeds = {signature.inputs[key].name: value for key, value in inputs.items()}
        return self.session.run({key: tensor.name for key, tensor in signature.outputs.items()}, feeds)

    def check_portable(self):
        functions = self.graph.library.function
        nodes = [*self.graph.node, *(node for function in functions for node in function.node_def)]
        for op in {node.op for node in nodes}:
            assert op_def_registry.get(op) and not any(part in op for part in NOT_CORE), op
        assert not any(
            "_XlaMustCompile" in each.attr and each.attr["_XlaMustCompile"].b for each in (*functions, *nodes)
        )
        for name, signature in self.signatures.items():
            for tensor in () if name.startswith("__") else (*signature.inputs.values(), *signature.outputs.values()):
                assert tensor.tensor_shape.dim[0].size == -1, f"{name} cannot be batched"
                assert tensor.dtype != tf.bfloat16.as_datatype_enum


if __name__ == "__main__":
    sys.modules["reid_keras"] = None
    while sys.stdin.buffer.peek(1):
        folder, requests = pickle.load(sys.stdin.buffer)
        try:
            served = Served(folder)
            served.check_portable()
            answers = {name: served.run(name, inputs) for name, inputs in requests.items()}
        except Exception:
            answers = traceback.format_exc()
        pickle.dump(answers, sys.stdout.buffer)
        sys.stdout.buffer.flush()
