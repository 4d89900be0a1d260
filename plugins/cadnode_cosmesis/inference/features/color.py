"""Each breast's own colour spread (PCA-AB) and texture (GLCM)."""

import numpy as np
from skimage.feature import graycomatrix, graycoprops

from cadnode_cosmesis.inference.features.skin import Pair

_LEVELS = 64
_DISTANCES = (1, 4)
_ANGLES = np.radians([0, 45, 90, 135])
_PROPERTIES = ("contrast", "dissimilarity", "homogeneity", "ASM", "energy", "correlation")


def pca_ab(pair: Pair) -> dict[str, float]:
    """Eigenvalues, largest first, and eigenvectors. The first has a + b >= 0; the second is it turned."""
    features: dict[str, float] = {}
    for side, breast in zip(pair._fields, pair, strict=True):
        values, vectors = np.linalg.eigh(np.cov(breast.colors[:, 1:].T))
        a, b = vectors[:, 1] * np.copysign(1, vectors[:, 1].sum())
        found = {"value1": values[1], "value2": values[0]}
        found |= {"vector1_A": a, "vector1_B": b, "vector2_A": -b, "vector2_B": a}
        features |= {f"PCA-AB_{side}_{name}": float(value) for name, value in found.items()}
    return features


def glcm_texture(pair: Pair) -> dict[str, float]:
    """Haralick's measures of lightness, over pairs of skin pixels in four directions."""
    features = {}
    for side, breast in zip(pair._fields, pair, strict=True):
        grey = (breast.lab[..., 0] * _LEVELS / 100).clip(0, _LEVELS - 1)
        grey = np.where(breast.skin, grey, _LEVELS).astype(np.uint8)
        counts = graycomatrix(grey, _DISTANCES, _ANGLES, levels=_LEVELS + 1, symmetric=True)
        matrix = counts[:_LEVELS, :_LEVELS].sum(axis=3, keepdims=True)
        for name in _PROPERTIES:
            for distance, value in zip(_DISTANCES, graycoprops(matrix, name)[:, 0], strict=True):
                features[f"GLCM-texture_{side}_{name}_{distance}"] = float(value)
    return features
