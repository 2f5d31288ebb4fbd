"""The traces and labels that both sides get."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


@dataclass(frozen=True)
class Size:
    traces: int
    samples: int
    classes: int = 256
    dtype: str = "int16"
    targets: int = 1
    # ADC codes of this many bits, in any type that is wide enough.
    bits: int = 12

    def __str__(self) -> str:
        return f"{self.traces:,} × {self.samples:,} {self.dtype}"


def weights(values: Array) -> Array:
    return np.asarray(np.bitwise_count(values))


def codes(size: Size) -> tuple[Array, Array]:
    """ADC codes in which each bit of the first target leaks in its own samples."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, size.classes, (size.targets, size.traces), dtype=np.uint16)
    labels[:, : size.classes] = np.arange(size.classes)[: size.traces]
    traces = np.empty((size.traces, size.samples), size.dtype)
    half = 2 ** (min(size.bits, 8 * traces.itemsize) - 1)
    middle, bits = (
        half * (traces.dtype.kind == "u"),
        (np.arange(size.samples) % 8).astype(np.uint16),
    )
    step = max(1, 10**7 // size.samples)
    for first in range(0, size.traces, step):
        signal = (labels[0, first : first + step, None] >> bits) & 1
        noise = rng.standard_normal(signal.shape, dtype=np.float32).clip(-5, 5)
        traces[first : first + step] = middle + half / 5.12 * (noise + np.float32(0.1) * signal)
    return traces, labels


def binomial(size: Size) -> tuple[Array, Array]:
    """Noisy Hamming weights in every sample."""
    rng = np.random.default_rng(0)
    labels = weights(rng.integers(0, 2 ** (size.classes - 1), (1, size.traces))).astype(np.uint16)
    traces = rng.standard_normal((size.traces, size.samples)) + 0.3 * labels.T
    if np.dtype(size.dtype).kind != "f":
        traces = 50 + 8 * traces
    return traces.astype(size.dtype), labels


def classified(size: Size) -> tuple[Array, Array]:
    """A classifier's output, and each trace's class under each guess; the key is 0."""
    rng = np.random.default_rng(0)
    values = rng.permutation(256)[rng.integers(0, 256, (size.traces, 1)) ^ np.arange(256)]
    classes = values % size.samples
    logits = 0.05 * rng.standard_normal((size.traces, size.samples))
    logits[np.arange(size.traces), classes[:, 0]] += 0.0075
    outputs = np.exp(logits) / np.exp(logits).sum(1, keepdims=True)
    return outputs.astype(size.dtype), classes.astype(np.uint16)
