"""Each workload as its peer does it best. A job returns an answer to compare with ours."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from imblearn.combine import SMOTEENN
from imblearn.over_sampling import SMOTE, RandomOverSampler
from imblearn.under_sampling import EditedNearestNeighbours, RandomUnderSampler
from scalib.metrics import SNR, Ttest
from scalib.modeling import Lda, LdaAcc

from data import Array, weights

Job = Callable[[], Array]

RANK = 8
FOLDS = 10
ORDERS = 100


def histograms(traces: Array, labels: Array, classes: int) -> Job:
    def job() -> Array:
        rows = (labels[0].astype(np.intp) << 8) + 128 * (traces.dtype.kind != "u")
        return np.array([np.bincount(rows + x, minlength=classes << 8) for x in traces.T])

    return job


def snr(traces: Array, labels: Array, classes: int, batch: int = 0) -> Job:
    columns, step = np.ascontiguousarray(labels.T), batch or len(traces)

    def job() -> Array:
        accumulator = SNR(classes)
        for first in range(0, len(traces), step):
            accumulator.fit_u(traces[first : first + step], columns[first : first + step])
        return np.asarray(accumulator.get_snr())

    return job


def t_test(traces: Array, labels: Array, _classes: int) -> Job:
    def job() -> Array:
        accumulator = Ttest(2)
        accumulator.fit_u(traces, labels[0])
        return np.asarray(accumulator.get_ttest())

    return job


def fit_lda(parts: list[tuple[Array, Array]], classes: int) -> Lda:
    samples = parts[0][0].shape[1]
    accumulator = LdaAcc(nc=classes, pois=[list(range(samples))])
    for part in parts:
        accumulator.fit_u(*part)
    return Lda(accumulator, p=min(RANK, samples, classes - 1))


def lda(traces: Array, labels: Array, classes: int) -> Job:
    return lambda: np.asarray(fit_lda([(traces, labels.T)], classes).predict_proba(traces[:100]))


def gpi(traces: Array, labels: Array, classes: int) -> Job:
    model, counts = fit_lda([(traces, labels.T)], classes), np.bincount(labels[0])

    def job() -> Array:
        logs = model.predict_log2_proba_class(traces, labels.T).ravel()
        return np.array([np.log2(classes) + np.mean(np.bincount(labels[0], logs) / counts)])

    return job


def folds(traces: Array, labels: Array, classes: int) -> Job:
    # The same folds as ours, cut out before the clock starts.
    y = labels[0]
    earlier = np.empty(len(y), np.int64)
    earlier[np.argsort(y, kind="stable")] = np.concatenate([np.arange(n) for n in np.bincount(y)])
    fold = (earlier + y) % FOLDS
    parts = [(traces[fold == k], y[fold == k][:, None]) for k in range(FOLDS)]

    def job() -> Array:
        total = 0.0
        for test in parts:
            model = fit_lda([part for part in parts if part is not test], classes)
            total += model.predict_log2_proba_class(*test).sum()
        return np.array([np.log2(classes) + total / len(y)])

    return job


def simulation(traces: Array, _labels: Array, _classes: int) -> Job:
    table = weights(np.random.default_rng(0).permutation(256)).astype(np.float32)

    def job() -> Array:
        rng = np.random.default_rng(1)
        values = rng.standard_normal(len(traces), dtype=np.float32)
        values *= np.float32(np.sqrt(2))
        values += table[rng.integers(0, 256, len(traces), dtype=np.uint8)]
        return values

    return job


def smote(traces: Array, labels: Array, _classes: int) -> Job:
    return lambda: np.asarray(SMOTE(random_state=0).fit_resample(traces, labels[0])[0])


def enn(traces: Array, labels: Array, _classes: int, rule: str) -> Job:
    def job() -> Array:
        cleaner = EditedNearestNeighbours(kind_sel=rule, n_jobs=-1)
        cleaner.fit_resample(traces, labels[0])
        return np.bincount(cleaner.sample_indices_, minlength=len(traces))

    return job


def shares(traces: Array, labels: Array, _classes: int, sampler: Any) -> Job:
    def job() -> Array:
        kept = sampler.fit_resample(traces, labels[0])[1]
        return np.bincount(kept, minlength=labels.max() + 1) / len(kept)

    return job


def guessing_entropy(outputs: Array, classes: Array, _count: int) -> Job:
    def job() -> Array:
        rng, logs = np.random.default_rng(0), np.take_along_axis(np.log(outputs), classes, 1)
        leads, ranks = logs - logs[:, :1], np.ones(len(logs))
        for _ in range(ORDERS):
            ahead = np.cumsum(leads[rng.permutation(len(leads))], axis=0) > 0
            ranks += np.count_nonzero(ahead, axis=1) / ORDERS
        return ranks / 256

    return job


# Each workload's peer, and how to prepare its job.
PEERS: dict[str, tuple[str, Callable[[Array, Array, int], Job]]] = {
    "histograms": ("NumPy", histograms),
    "snr": ("SCALib", snr),
    "snr-singly": ("SCALib", partial(snr, batch=1)),
    "t": ("SCALib", t_test),
    "lda": ("SCALib", lda),
    "gpi": ("SCALib", gpi),
    "folds": ("SCALib", folds),
    "simulation": ("NumPy", simulation),
    "ranks": ("NumPy", guessing_entropy),
    "smote": ("imbalanced-learn", smote),
    "enn-all": ("imbalanced-learn", partial(enn, rule="all")),
    "enn-mode": ("imbalanced-learn", partial(enn, rule="mode")),
    "smote-enn": ("imbalanced-learn", partial(shares, sampler=SMOTEENN(random_state=0, n_jobs=-1))),
    "undersample": ("imbalanced-learn", partial(shares, sampler=RandomUnderSampler())),
    "oversample": ("imbalanced-learn", partial(shares, sampler=RandomOverSampler())),
}
