"""Times leak beside NumPy, SCALib and imbalanced-learn on the same data, and checks that the answers agree.

Arguments: our benchmark's executable, and words that the rows to run must contain.
"""

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from imblearn.combine import SMOTEENN
from imblearn.over_sampling import SMOTE
from imblearn.under_sampling import EditedNearestNeighbours
from numpy.typing import NDArray
from scalib.metrics import SNR, Ttest
from scalib.modeling import Lda, LdaAcc

Array = NDArray[Any]
Job = Callable[[], Array]

CLASSES = 256
RANK = 8
FOLDS = 10
ORDERS = 100
IMBLEARN = "imbalanced-learn"


def weights(values: Array) -> Array:
    return np.asarray(np.bitwise_count(values))


def simulate(row: "Row") -> tuple[Array, Array]:
    """ADC codes in which each bit of the first target leaks in its own samples."""
    rng = np.random.default_rng(0)
    labels = rng.integers(0, row.classes, (row.targets, row.traces), dtype=np.uint16)
    middle, deviation = (128, 24) if row.dtype is np.uint8 else (0, 400)
    bits = np.arange(row.samples, dtype=np.uint16) % 8
    traces = np.empty((row.traces, row.samples), row.dtype)
    for first in range(0, row.traces, 50_000):
        signal = (labels[0, first : first + 50_000, None] >> bits) & 1
        noise = rng.standard_normal(signal.shape, dtype=np.float32).clip(-5, 5)
        traces[first : first + 50_000] = middle + deviation * (noise + 0.1 * signal)
    return traces, labels


def binomial(row: "Row") -> tuple[Array, Array]:
    """Noisy Hamming weights in every sample."""
    rng = np.random.default_rng(0)
    labels = weights(rng.integers(0, 256, (1, row.traces))).astype(np.uint16)
    traces = rng.standard_normal((row.traces, row.samples)) + 0.3 * labels.T
    return traces.astype(row.dtype), labels


def classified(row: "Row") -> tuple[Array, Array]:
    """A classifier's output, and each trace's class under each guess; the key is 0."""
    rng = np.random.default_rng(0)
    classes = rng.permutation(256)[rng.integers(0, 256, (row.traces, 1)) ^ np.arange(256)]
    outputs = np.exp(
        0.05 * (rng.standard_normal((row.traces, 256)) + 0.05 * np.eye(256)[classes[:, 0]] * 3)
    )
    return (outputs / outputs.sum(1, keepdims=True)).astype(row.dtype), classes.astype(np.uint16)


def histograms(traces: Array, labels: Array) -> Job:
    def job() -> Array:
        rows = labels[0].astype(np.intp) << 8
        return np.array([np.bincount(rows + x, minlength=CLASSES << 8) for x in traces.T])

    return job


def snr(traces: Array, labels: Array) -> Job:
    columns = np.ascontiguousarray(labels.T)

    def job() -> Array:
        accumulator = SNR(CLASSES)
        accumulator.fit_u(traces, columns)
        return np.asarray(accumulator.get_snr())

    return job


def t_test(traces: Array, labels: Array) -> Job:
    def job() -> Array:
        accumulator = Ttest(2)
        accumulator.fit_u(traces, labels[0])
        return np.asarray(accumulator.get_ttest())

    return job


def fit_lda(traces: Array, labels: Array) -> Lda:
    accumulator = LdaAcc(nc=CLASSES, pois=[list(range(traces.shape[1]))])
    accumulator.fit_u(traces, labels[:, None])
    return Lda(accumulator, p=RANK)


def lda(traces: Array, labels: Array) -> Job:
    return lambda: np.asarray(fit_lda(traces, labels[0]).predict_proba(traces[:1000]))


def gpi(traces: Array, labels: Array) -> Job:
    model, column = fit_lda(traces, labels[0]), labels[0][:, None]
    counts = np.bincount(labels[0])

    def job() -> Array:
        logs = model.predict_log2_proba_class(traces, column).ravel()
        return np.array([8 + np.mean(np.bincount(labels[0], logs) / counts)])

    return job


def folds(traces: Array, labels: Array) -> Job:
    # The same folds as ours, cut out before the clock starts.
    y = labels[0]
    earlier = np.empty(len(y), np.int64)
    earlier[np.argsort(y, kind="stable")] = np.concatenate([np.arange(n) for n in np.bincount(y)])
    fold = (earlier + y) % FOLDS
    parts = [(traces[fold == k], y[fold == k][:, None]) for k in range(FOLDS)]

    def job() -> Array:
        total = 0.0
        for test in parts:
            accumulator = LdaAcc(nc=CLASSES, pois=[list(range(traces.shape[1]))])
            for part in parts:
                if part is not test:
                    accumulator.fit_u(*part)
            total += Lda(accumulator, p=RANK).predict_log2_proba_class(*test).sum()
        return np.array([8 + total / len(y)])

    return job


def simulation(traces: Array, _labels: Array) -> Job:
    table = weights(np.random.default_rng(0).permutation(256)).astype(np.float32)

    def job() -> Array:
        rng = np.random.default_rng(1)
        values = rng.standard_normal(len(traces), dtype=np.float32)
        values *= np.float32(np.sqrt(2))
        values += table[rng.integers(0, 256, len(traces), dtype=np.uint8)]
        return values

    return job


def smote(traces: Array, labels: Array) -> Job:
    return lambda: np.asarray(SMOTE(random_state=0).fit_resample(traces, labels[0])[0])


def enn(rule: str) -> Callable[[Array, Array], Job]:
    def job(traces: Array, labels: Array) -> Array:
        cleaner = EditedNearestNeighbours(kind_sel=rule, n_jobs=-1)
        cleaner.fit_resample(traces, labels[0])
        return np.isin(np.arange(len(traces)), cleaner.sample_indices_)

    return lambda traces, labels: lambda: job(traces, labels)


def smote_enn(traces: Array, labels: Array) -> Job:
    def job() -> Array:
        kept = SMOTEENN(random_state=0, n_jobs=-1).fit_resample(traces, labels[0])[1]
        return np.bincount(kept, minlength=9) / len(kept)

    return job


def guessing_entropy(outputs: Array, classes: Array) -> Job:
    def job() -> Array:
        rng, logs = np.random.default_rng(0), np.take_along_axis(np.log(outputs), classes, 1)
        leads, ranks = logs - logs[:, :1], np.ones(len(logs))
        for _ in range(ORDERS):
            ahead = np.cumsum(leads[rng.permutation(len(leads))], axis=0) > 0
            ranks += np.count_nonzero(ahead, axis=1) / ORDERS
        return ranks / 256

    return job


@dataclass
class Row:
    title: str
    workload: str
    peer: str
    prepare: Callable[[Array, Array], Job]
    traces: int
    samples: int
    target: int
    tolerance: float
    dtype: type[np.number[Any]] = np.int16
    classes: int = CLASSES
    targets: int = 1
    data: Callable[["Row"], tuple[Array, Array]] = simulate


ROWS = [
    Row("one histogram", "histograms", "NumPy", histograms, 10**7, 1, 5, 0, np.uint8),
    Row("a histogram a sample", "histograms", "NumPy", histograms, 10**6, 250, 12, 0, np.uint8),
    Row("SNR", "snr", "SCALib", snr, 200_000, 1000, 3, 1e-6),
    Row("SNR of 16 targets", "snr-targets", "SCALib", snr, 200_000, 1000, 2, 1e-6, targets=16),
    Row("t-test, orders 1 and 2", "t", "SCALib", t_test, 200_000, 1000, 3, 1e-6, classes=2),
    Row("LDA fit", "lda", "SCALib", lda, 10**6, 250, 8, 1e-4),
    Row("LDA fit, short traces", "lda", "SCALib", lda, 10**6, 20, 4, 1e-4),
    Row("gPI", "gpi", "SCALib", gpi, 10**6, 250, 15, 1e-5),
    Row("ten-fold gPI", "folds", "SCALib", folds, 10**6, 250, 25, 1e-4),
    Row("SMOTE", "smote", IMBLEARN, smote, 50_000, 50, 6, 0.01, np.float32, data=binomial),
    Row("ENN", "enn-all", IMBLEARN, enn("all"), 50_000, 50, 8, 0, np.float32, data=binomial),
    Row(
        "ENN, all, f64", "enn-all", IMBLEARN, enn("all"), 9000, 20, 1, 0, np.float64, data=binomial
    ),
    Row(
        "ENN, mode, f64",
        "enn-mode",
        IMBLEARN,
        enn("mode"),
        9000,
        7,
        1,
        0,
        np.float64,
        data=binomial,
    ),
    Row(
        "SMOTE+ENN",
        "smote-enn",
        IMBLEARN,
        smote_enn,
        50_000,
        50,
        8,
        0.005,
        np.float32,
        data=binomial,
    ),
    Row(
        "guessing entropy",
        "ranks",
        "NumPy",
        guessing_entropy,
        25_000,
        256,
        40,
        0.15,
        np.float32,
        data=classified,
    ),
    Row("simulation", "simulation", "NumPy", simulation, 10**7, 1, 5, 0.03, np.uint8),
]


def best_time(job: Job) -> tuple[float, Array]:
    """The best of up to six runs, and of fewer once ten seconds have gone."""
    times: list[float] = []
    while len(times) < 6 and sum(times) < 10:
        start = time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - start)
    return min(times), answer


def compare(row: Row, executable: str, folder: Path) -> bool:
    traces, labels = row.data(row)
    paths = [folder / f"{name}.npy" for name in ("traces", "labels", "answer")]
    np.save(paths[0], traces)
    np.save(paths[1], labels)
    ours = float(subprocess.check_output([executable, row.workload, *paths]))
    theirs, answer = best_time(row.prepare(traces, labels))
    if row.workload in ("simulation", "smote"):
        answer = np.array([np.mean(answer.astype(float) ** power) for power in (1, 2)])
    difference = np.max(np.abs(np.load(paths[2]) - answer.ravel()))
    agree = bool(difference <= row.tolerance)
    print(
        f"| {row.title} | {row.traces:,} × {row.samples:,} | {row.peer} | {theirs:.4f} | {ours:.4f}"
        f" | {theirs / ours:.1f}× | {row.target}× | {difference:.0e}{'' if agree else ' DIFFER'} |",
        flush=True,
    )
    return agree


def main() -> int:
    executable, *words = sys.argv[1:]
    print(
        "| workload | size | peer | its time, s | ours, s | ratio | target | greatest difference |"
    )
    print("| --- " * 8 + "|")
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for row in ROWS if not words or any(word in row.title for word in words)]
        agreements = [compare(row, executable, Path(folder)) for row in rows]
    return 0 if agreements and all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
