"""Times leak beside its peers on the same data, and checks that the answers agree.

Arguments: our benchmark's executable, the `leak` command, and words that the rows must contain.
"""

import subprocess
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from bench import Bench
from data import Array, Size, binomial, classified, codes
from peers import PEERS

PATIENCE = 10


@dataclass
class Row:
    title: str
    workload: str
    size: Size
    target: float
    tolerance: float
    data: Callable[[Size], tuple[Array, Array]] = codes
    # What the job needs at least, beside reading its input once.
    float_operations: float = 0
    code_operations: float = 0
    # Arguments of `leak`, to time in place of the library.
    command: str = ""


SNR = Size(200_000, 1000)
LDA = Size(10**6, 250)
BALANCE = Size(50_000, 50, 9, "float32")
# A triangle of products; a projection onto 8 axes, and on them a product with each class's mean.
COVARIANCE = LDA.traces * 250 * 251
SCORING = LDA.traces * 2 * 8 * (250 + 256)
# Each pair of rows once: within each class that grows, among all rows, and among SMOTE's output.
WITHIN = 50 * 2 * sum((50_000 * share / 256) ** 2 for share in (1, 8, 28, 56))
AMONG, AMONG_ALL = 50 * 50_000**2, 50 * (9 * 50_000 * 70 / 256) ** 2

ROWS = [
    Row("one histogram", "histograms", Size(10**7, 1, dtype="uint8"), 5, 0),
    Row("a histogram a sample", "histograms", Size(10**6, 250, dtype="uint8"), 12, 0),
    Row("SNR", "snr", SNR, 3, 1e-6),
    Row("SNR, full range", "snr", Size(200_000, 1000, bits=16), 1, 1e-6),
    Row("SNR of 16 targets", "snr", Size(200_000, 1000, targets=16), 2, 1e-6),
    Row("t-test, orders 1 and 2", "t", Size(200_000, 1000, 2), 3, 1e-6),
    Row("LDA fit", "lda", LDA, 8, 1e-4, code_operations=COVARIANCE),
    Row("LDA fit, full range", "lda", Size(10**6, 250, bits=16), 1, 1e-4, codes, COVARIANCE),
    Row("LDA fit, short traces", "lda", Size(10**6, 20), 4, 1e-4),
    Row("gPI", "gpi", LDA, 15, 1e-5, codes, SCORING),
    Row("ten-fold gPI", "folds", LDA, 25, 1e-4, codes, SCORING, COVARIANCE),
    Row("SMOTE", "smote", BALANCE, 6, 0.01, binomial, code_operations=WITHIN),
    Row("ENN", "enn-all", BALANCE, 8, 0, binomial, code_operations=AMONG),
    Row("ENN, all, f64", "enn-all", Size(9000, 20, 9, "float64"), 1, 0, binomial),
    Row("ENN, mode, f64", "enn-mode", Size(9000, 7, 9, "float64"), 1, 0, binomial),
    Row("SMOTE+ENN", "smote-enn", BALANCE, 8, 0.005, binomial, 0, WITHIN + AMONG_ALL),
    Row("guessing entropy", "ranks", Size(25_000, 256, dtype="float32"), 40, 0.15, classified),
    Row("simulation", "simulation", Size(10**7, 1, dtype="float32"), 5, 0.03),
    Row("`leak certify`", "folds", Size(150_000, 300), 8, 0, command="certify"),
    Row("`leak certify`", "folds", Size(700_000, 200), 8, 0, command="certify"),
    Row("`leak scan`", "snr", Size(130_000, 1500), 1.5, 0, command="scan"),
    Row(
        "`leak balance`",
        "smote-enn",
        Size(20_000, 40, 9, "float32"),
        6,
        0,
        binomial,
        command="balance --method smote-enn --out out",
    ),
]


def compare(row: Row, bench: Bench, limits: list[float]) -> bool:
    bench.load(*row.data(row.size), row.size.classes)
    if row.command:
        ours, memory = bench.command(row.command, PATIENCE)
        theirs, difference, shown = bench.peer(row.workload, PATIENCE)[0], 0.0, ""
    else:
        ours, memory, our_answer = bench.library(row.workload)
        theirs, answer = bench.peer(row.workload, PATIENCE)
        difference = float(np.max(np.abs(our_answer - answer)))
        shown = f"{difference:.0e}" + ("" if difference <= row.tolerance else " DIFFER")
    arithmetic = row.float_operations / limits[1] + row.code_operations / limits[2]
    floor = max((bench.traces.nbytes + bench.labels.nbytes) / limits[0], arithmetic)
    print(
        f"| {row.title} | {row.size} | {PEERS[row.workload][0]} | {theirs:.4f} | {ours:.4f}"
        f" | {theirs / ours:.1f}× | {row.target}× | {floor / ours:.0%} | {memory / 2**20:.1f} | {shown} |",
        flush=True,
    )
    return difference <= row.tolerance


def main() -> int:
    ours, leak, *words = sys.argv[1:]
    limits = [float(limit) for limit in subprocess.check_output([ours, "limits"]).split()]
    memory, floats, integers = (limit / 1e9 for limit in limits)
    print(
        f"Limits: {memory:.0f} GB/s, {floats:.0f} GFLOP/s in f64, {integers:.0f} GOP/s in 16 bits.\n"
    )
    print(
        "| workload | size | peer | its time, s | ours, s | ratio | target | of the limit | peak MiB | difference |"
    )
    print("| --- " * 10 + "|")
    with tempfile.TemporaryDirectory() as folder:
        rows = [row for row in ROWS if not words or any(word in row.title for word in words)]
        agreements = [compare(row, Bench(ours, leak, Path(folder)), limits) for row in rows]
    return 0 if agreements and all(agreements) else 1


if __name__ == "__main__":
    sys.exit(main())
