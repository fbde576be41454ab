from typing import Any

import keras


class Float32Layer(keras.Layer):
    """Computes in float32 under any mixed-precision policy, and remembers its arguments for saving.

    Solves refuse bfloat16, and differences of large squares lose every digit in it.
    """

    def __init__(self, arguments: dict[str, Any], **kwargs: Any) -> None:
        super().__init__(**kwargs | {"dtype": "float32"})
        self._arguments = tuple(arguments.items())

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "trainable": self.trainable, **dict(self._arguments)}
