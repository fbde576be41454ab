"""An exported model on TF Serving."""

import json

import numpy as np

from reid_keras.data.image_files import Encoded, UndecodableError
from reid_keras.data.pillow_decoding import decode_with_pillow, undecodable_by_pillow
from reid_keras.errors import ReidError
from reid_keras.files import check_version
from reid_keras.inference.extractor import Extractor, Inspector
from reid_keras.inference.transports import Tensors, connect
from reid_keras.prefetch import prefetched
from reid_keras.site.calibration import Calibration

# Of the SavedModel's signatures.
FORMAT_VERSION = 3
# Rows in one request. A server that batches refuses more than its max_batch_size.
MAX_BATCH_SIZE = 32

_REQUESTS_AT_ONCE = 2


class Client(Extractor):
    def __init__(self, url: str) -> None:
        self._url = url
        self._predict = connect(url)
        about = json.loads(self._predict("about", {"row": np.zeros(1, np.int32)})["about"][0])
        check_version(about["format_version"], FORMAT_VERSION, f"--model={url}")
        self._has_lineage = "lineage" in about
        self._take_description(about, self._affinities, f"--model={url}")

    def trusted(self, calibration: Calibration | None) -> Calibration | None:
        """Without a lineage, a calibration of version 1 may be a preset's."""
        if self._has_lineage:
            return super().trusted(calibration)
        return calibration if calibration and calibration.is_of_own_site(None) else None

    def features(
        self, images: Encoded, progress: str = "", whole: bool = True, inspect: Inspector | None = None
    ) -> np.ndarray:
        def request(start: int) -> np.ndarray:
            batch = np.array([bytes(image) for image in images[start : start + MAX_BATCH_SIZE]], object)
            outputs = self._ask("features", {"images": batch})
            if not outputs["valid"].all():
                raise UndecodableError(
                    f"--model={self._url} cannot decode some images. Save them again as JPEG or PNG."
                )
            if inspect:
                inspect(slice(start, start + MAX_BATCH_SIZE), decode_with_pillow(batch, self.size))
            return outputs["features"][:, : self.feature_size if whole else self.embedding_size]

        batches = prefetched(request, range(0, len(images), MAX_BATCH_SIZE), _REQUESTS_AT_ONCE)
        return np.concatenate(list(batches), dtype=np.float32)

    def undecodable(self, images: Encoded) -> np.ndarray:
        return undecodable_by_pillow(images)

    def _affinities(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        sets = [slice(start, start + MAX_BATCH_SIZE) for start in range(0, len(left), MAX_BATCH_SIZE)]
        answers = [self._ask("affinities", {"left": left[rows], "right": right[rows]}) for rows in sets]
        # The server may have padded the sets, to batch them with larger ones.
        logits = [answer["logits"][..., : left.shape[1], : right.shape[1]] for answer in answers]
        return np.concatenate(logits, dtype=np.float32)

    def _ask(self, signature: str, inputs: Tensors) -> Tensors:
        outputs = self._predict(signature, inputs)
        if (outputs["model_id"] != self.model_id).any():
            raise ReidError(
                f"--model={self._url} now serves another model, whose features cannot be compared. Run the command "
                "again, and add /versions/N to the URL to keep to one."
            )
        return outputs
