"""What an export says of its model, so that a program without the run can use it as the run."""

import dataclasses
from typing import Any

from reid_keras.data.lineage import Lineage
from reid_keras.models import ReidModel
from reid_keras.site.calibration import Calibration


def describe_model(model: ReidModel, calibration: Calibration | None) -> dict[str, Any]:
    """Plain values for JSON. The hashes of a user's own pictures stay behind."""
    return {
        "model_id": model.fingerprint(),
        "teacher_id": model.teacher_id,
        "feature_size": model.feature_size,
        "embedding_size": model.embedding_size,
        "calibration": calibration and calibration.get_config(),
        "camera_offsets": model.camera_offsets.get_config(),
        "precision": model.encoder.compute_dtype,
        **Lineage(model.lineage.stages).get_config(),
        **dataclasses.asdict(model.settings),
    }
