"""Scoring and clustering, as torchreid, fast-reid and SciPy do them."""

import resource
import sys
import time
from typing import Any

import numpy as np
import torch

from tools.benchmarks.peer.inference import embed_folder, extractor


def score(path: str, rerank: str) -> dict[str, float]:
    from torchreid.metrics import compute_distance_matrix, rank
    from torchreid.utils import re_ranking

    if not rank.IS_CYTHON_AVAI:
        sys.exit("This torchreid lacks its compiled evaluator.")
    file = dict(np.load(path))
    labels = [file[key] for key in ("query_id", "gallery_id", "query_camera", "gallery_camera")]
    seconds = []
    for _ in range(5 if rerank == "none" else 1):
        start = time.perf_counter()
        query, gallery = (
            torch.nn.functional.normalize(torch.tensor(file[key]).float()) for key in ("query", "gallery")
        )
        if rerank == "none":
            distances = compute_distance_matrix(query, gallery, "cosine").numpy()
        else:
            pairs = [(query, gallery), (query, query), (gallery, gallery)]
            distances = re_ranking(*(torch.cdist(*pair).numpy() for pair in pairs))
        cmc, mean_ap = rank.evaluate_rank(distances, *labels)
        seconds.append(time.perf_counter() - start)
    times = {"seconds": float(np.median(seconds)), "repeated": sum(seconds[1:])}
    return {"mAP": float(mean_ap), "top1": float(cmc[0]), "peak_gb": _peak_gb(), **times}


def cluster(path: str) -> dict[str, float]:
    """As Cluster Contrast and SpCL do: dense Jaccard distances, here fast-reid's, and DBSCAN."""
    features = torch.from_numpy(np.load(path))
    _dbscan_on_jaccard(features[:100])  # Keeps the imports out of the time.
    start = time.perf_counter()
    labels = _dbscan_on_jaccard(features)
    return {"seconds": time.perf_counter() - start, "peak_gb": _peak_gb(), "clusters": int(labels.max() + 1)}


def label(folder: str, method: str, *network: str) -> dict[str, float]:
    """Crops to people: torchreid's embeddings, and then `jaccard` with DBSCAN or SciPy's `average` linkage."""
    from scipy.cluster.hierarchy import fclusterdata

    extract = extractor(network)
    start = time.perf_counter()
    features = torch.nn.functional.normalize(embed_folder(extract, folder))
    if method == "jaccard":
        _dbscan_on_jaccard(features)
    else:
        fclusterdata(features.numpy(), 0.5, "distance", "cosine", method=method)
    return {"seconds": time.perf_counter() - start, "repeated": 0}


def _dbscan_on_jaccard(features: Any) -> np.ndarray:
    from fastreid.utils.compute_dist import compute_jaccard_distance
    from sklearn.cluster import DBSCAN

    jaccard = compute_jaccard_distance(features, k1=30, k2=6, search_option=3)
    return DBSCAN(eps=0.6, min_samples=4, metric="precomputed").fit_predict(np.maximum(jaccard, 0))


def _peak_gb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
