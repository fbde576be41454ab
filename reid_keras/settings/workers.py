"""This process's place among the machines that TF_CONFIG names."""

import dataclasses
import json
import os
from typing import Self

from reid_keras.errors import ReidError

_EXAMPLE = '{"cluster": {"worker": ["host0:2222", "host1:2222"]}, "task": {"type": "worker", "index": 0}}'


@dataclasses.dataclass(frozen=True)
class Workers:
    count: int = 1
    is_chief: bool = True

    @classmethod
    def from_environment(cls) -> Self:
        try:
            config = json.loads(os.environ.get("TF_CONFIG") or "{}")
            if not config.get("cluster"):
                return cls()
            cluster = config["cluster"]
            task = config["task"]
            tasks = [(job, index) for job in ("chief", "worker") for index in range(len(cluster.get(job, [])))]
            if set(cluster) - {"chief", "worker"} or not all(isinstance(hosts, list) for hosts in cluster.values()):
                raise ValueError
            return cls(len(tasks), tasks.index((task["type"], int(task["index"]))) == 0)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise ReidError(
                f"TF_CONFIG must list the workers, perhaps a chief, and this process among them, as in {_EXAMPLE}. "
                "Unset it to train on this machine alone."
            ) from error
