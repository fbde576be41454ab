import numpy as np
import pytest

from reid_keras.data.sampler import IdentitySampler
from reid_keras.errors import ReidError
from reid_keras.training.batches import IdentityBatches


@pytest.mark.parametrize("seed", range(10))
def test_batches_hold_distinct_people_with_images_spread_over_cameras(seed):
    rng = np.random.default_rng(seed)
    identities = rng.permutation(np.repeat([f"p{i}" for i in range(12)], rng.integers(1, 9, 12)))
    cameras = rng.integers(5, size=len(identities))
    by_person = IdentitySampler(identities, cameras, 5, 4).sample(rng).reshape(5, 4)
    assert len(set(identities[by_person[:, 0]])) == 5
    for rows in by_person:
        own = identities == identities[rows[0]]
        assert own[rows].all()
        assert len(set(rows)) == min(4, own.sum())
        assert len(set(cameras[rows])) == min(4, len(set(cameras[own])))


def test_a_batch_follows_from_the_seed_and_the_step():
    def labels(seed, step):
        sampler = IdentitySampler(np.arange(200) // 4, None, 8, 2)
        return IdentityBatches(np.zeros((200, 1, 1, 3)), sampler, seed).at_step(step)[1].tolist()

    assert labels(1, 5) == labels(1, 5)
    assert labels(1, 5) not in (labels(2, 5), labels(1, 6))


def test_few_people_shrink_the_batch_and_one_is_refused(rng):
    assert len(IdentitySampler(np.array(["007", "7", "7"]), None, 16, 4).sample(rng)) == 8
    with pytest.raises(ReidError, match="at least 2 people"):
        IdentitySampler(np.array(["7", "7"]), None, 16, 4)
