"""The papers' formulas as printed. Tests check the fast forms against them, and benchmarks time them."""

import keras
import numpy as np
import tensorflow as tf


class LiteralAffinity(keras.Layer):
    """Fig. 3 of GSRW on the whole pairs x features tensor, with the weights of a `PairwiseAffinity`."""

    def __init__(self, fast):
        super().__init__()
        self.groups = fast.groups
        self.norm = keras.layers.BatchNormalization(momentum=fast.momentum, epsilon=fast.epsilon)
        self.norm.build((None, fast.kernel.shape[0]))
        self.norm.set_weights([v.numpy() for v in (fast.gamma, fast.beta, fast.moving_mean, fast.moving_variance)])
        self.kernel, self.bias = keras.Variable(fast.kernel.numpy()), keras.Variable(fast.bias.numpy())

    def call(self, probes, gallery=None, training=False):
        gallery = probes if gallery is None else gallery
        squares = tf.reshape(tf.square(probes[:, None] - gallery[None]), (-1, probes.shape[1]))
        parts = tf.split(self.norm(squares, training=training), self.groups, axis=1)
        kernels = tf.split(self.kernel.value[:, None], self.groups)
        logits = tf.stack([parts[k] @ kernels[k] + self.bias[k] for k in range(self.groups)])
        return tf.reshape(logits, (self.groups, probes.shape[0], gallery.shape[0]))


def literal_walks(scores, affinities, weight):
    """Algorithm 1 of GSRW: scores [K, probes, n] and affinities [K, n, n] to y_jk as [K, K, probes, n]."""
    identity = tf.eye(affinities.shape[-1])
    refined = []
    for j in range(affinities.shape[0]):
        exponentials = tf.exp(affinities[j]) * (1 - identity)
        transitions = exponentials / tf.reduce_sum(exponentials, axis=1, keepdims=True)
        refined.append(
            [
                tf.transpose((1 - weight) * tf.linalg.inv(identity - weight * transitions) @ tf.transpose(scores[k]))
                for k in range(scores.shape[0])
            ]
        )
    return tf.convert_to_tensor(refined)


def literal_rescoring(affinity, query, candidates, weight):
    """One query's refined scores at test time."""
    refined = literal_walks(affinity(query[None], candidates), affinity(candidates, candidates), weight)
    return tf.reduce_mean(refined, axis=(0, 1, 2))


def literal_metrics(scores, query, gallery):
    """Per scored query: AP by both definitions, the first hit's rank, and INP."""
    rows = []
    for row, identity, camera in zip(scores, query.identities, query.cameras, strict=True):
        order = [i for i in np.argsort(-row) if (gallery.identities[i], gallery.cameras[i]) != (identity, camera)]
        hits = [rank for rank, i in enumerate(order, 1) if gallery.identities[i] == identity]
        if hits:
            mean = np.mean([i / rank for i, rank in enumerate(hits, 1)])
            before = np.mean([(i - 1) / (rank - 1) if rank > 1 else 1 for i, rank in enumerate(hits, 1)])
            rows.append((mean, (mean + before) / 2, hits[0], len(hits) / hits[-1]))
    return np.array(rows).T


def literal_k_reciprocal(query, gallery, k1, k2, weight):
    """The final distances of Zhong et al. (2017), by sets and dense matrices."""
    features = np.concatenate([query, gallery]).astype(np.float64)
    distances = np.square(features[:, None] - features).sum(axis=2)
    distances /= distances.max(axis=1, keepdims=True)
    nearest = np.argsort(distances, axis=1)

    def reciprocal(image, k):
        return {other for other in nearest[image, : k + 1] if image in nearest[other, : k + 1]}

    encoding = np.zeros_like(distances)
    for image in range(len(features)):
        own = reciprocal(image, k1)
        halves = [reciprocal(member, round(k1 / 2)) for member in own]
        members = list(own.union(*(half for half in halves if len(half & own) > 2 / 3 * len(half))))
        encoding[image, members] = np.exp(-distances[image, members]) / np.exp(-distances[image, members]).sum()
    encoding = encoding[nearest[:, :k2]].mean(axis=1)
    queries, candidates = encoding[: len(query), None], encoding[len(query) :]
    jaccard = 1 - np.minimum(queries, candidates).sum(axis=2) / np.maximum(queries, candidates).sum(axis=2)
    return (1 - weight) * jaccard + weight * distances[: len(query), len(query) :]


def literal_concatenation(head, level, left, right):
    """One convolution of the concatenated maps of each pair, with the weights of a DCSL head's two halves."""
    halves = [head.prepare.get_layer(f"{side}_{level}") for side in ("left", "right")]
    kernel = tf.cast(tf.concat([half.kernel for half in halves], axis=2), head.compute_dtype)
    convolved = tf.nn.conv2d(tf.concat([left, right], axis=3), kernel, 1, "SAME")
    return tf.reshape(tf.nn.relu(convolved + tf.cast(halves[0].bias, kernel.dtype)), (len(left), -1))
