"""Times each feature along one axis at a time, in the library and in the command.

A cell gives nanoseconds a sample and, where a peer can do the job, how many times faster that is.
Arguments: our benchmark's executable, the `leak` command, and the names of the features to run.
"""

import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from bench import Bench
from data import Array, Size, binomial, classified, codes
from peers import PEERS

PATIENCE = 0.5
TRACES = (100, 1000, 10**4, 10**5, 10**6, 10**7)
SAMPLES = (1, 3, 17, 333, 2001, 100_000)
CLASSES = (2, 9, 256, 65_536)
TYPES = ("uint8", "int8", "int16", "float32", "float64")


@dataclass
class Feature:
    name: str
    base: Size
    data: Callable[[Size], tuple[Array, Array]] = codes
    traces: tuple[int, ...] = TRACES
    samples: tuple[int, ...] = SAMPLES
    classes: tuple[int, ...] = CLASSES
    types: tuple[str, ...] = TYPES

    def sizes(self) -> Iterator[tuple[str, Size, int]]:
        """Each setting, with its number of threads; 0 for all. Wide traces are fewer."""
        base = self.base
        yield from ((f"n={n:.0e}", replace(base, traces=n), 0) for n in self.traces)
        for d in self.samples:
            yield f"d={d}", replace(base, samples=d, traces=min(base.traces, 10**8 // d)), 0
        for k in self.classes:
            yield f"K={k}", replace(base, classes=k, traces=max(base.traces, 3 * k)), 0
        yield from ((dtype, replace(base, dtype=dtype), 0) for dtype in self.types)
        if not self.name.startswith("leak"):
            yield "1 thread", base, 1


BASE = Size(70_000, 23)
BYTES = replace(BASE, bits=8)
ROWS = Size(7000, 23, 9, "float32")
FEATURES = [
    Feature("histograms", BYTES, samples=SAMPLES[:5], classes=CLASSES[:3]),
    Feature("histograms-singly", BYTES, traces=(), samples=SAMPLES[:4], classes=CLASSES[:3]),
    Feature("snr", BASE),
    Feature("snr-singly", Size(3000, 23), traces=(), classes=CLASSES[:3]),
    Feature("t", replace(BASE, classes=2), classes=()),
    Feature("mi", BYTES, samples=SAMPLES[:5]),
    Feature("lda", BASE, samples=SAMPLES[:5]),
    Feature("lda-singly", Size(7000, 23), traces=(), samples=SAMPLES[:4], classes=()),
    Feature("gpi", BASE, samples=SAMPLES[:5], classes=CLASSES[:3]),
    Feature("folds", BASE, samples=SAMPLES[:4], classes=CLASSES[:3]),
    Feature("certify", BASE, classes=CLASSES[:3]),
    Feature(
        "ranks", Size(3000, 9, dtype="float32"), classified, TRACES[:4], (2, 256), (), TYPES[3:]
    ),
    Feature("simulation", Size(70_000, 1), samples=(), classes=(), types=()),
    Feature("undersample", ROWS, binomial, TRACES[:5], SAMPLES[:5], CLASSES[:2]),
    Feature("oversample", ROWS, binomial, TRACES[:5], SAMPLES[:5], CLASSES[:2]),
    Feature("smote", ROWS, binomial, TRACES[:4], SAMPLES, CLASSES[:2]),
    Feature("enn-all", ROWS, binomial, TRACES[:4], SAMPLES, CLASSES[:2]),
    Feature("augment", BASE, traces=TRACES[:5], classes=()),
    Feature("leak scan", BASE),
    Feature("leak certify", BASE, classes=CLASSES[:3]),
    Feature(
        "leak accumulate --out state.leak",
        replace(BYTES, dtype="uint8"),
        samples=SAMPLES[:4],
        classes=CLASSES[:3],
        types=(),
    ),
    Feature(
        "leak balance --method smote-enn --out out", ROWS, binomial, TRACES[:3], SAMPLES[:5], ()
    ),
]


def peer_time(bench: Bench, name: str) -> float | None:
    """None where there is no peer, or it cannot take these traces."""
    takes_floats = name in PEERS and PEERS[name][0] != "SCALib" and name != "histograms"
    if name not in PEERS or (bench.traces.dtype.kind == "f" and not takes_floats):
        return None
    if PEERS[name][0] == "SCALib" and bench.classes > min(len(bench.traces), 65_535):
        return None
    try:
        return bench.peer(name, PATIENCE)[0]
    except Exception as error:  # noqa: BLE001
        print(f"{name}: the peer refuses: {error}".splitlines()[0][:120], file=sys.stderr)
        return None


def main() -> int:
    ours, leak, *names = sys.argv[1:]
    warnings.simplefilter("ignore")
    behind = []
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(ours, leak, Path(folder))
        for feature in (f for f in FEATURES if not names or f.name.split(" --")[0] in names):
            cells = []
            for setting, size, threads in feature.sizes():
                bench.load(*feature.data(size), size.classes)
                if feature.name.startswith("leak"):
                    seconds, memory = bench.command(feature.name[5:], PATIENCE)
                    remark = f" {memory / 2**20:.0f} MiB"
                else:
                    seconds = bench.library(feature.name, threads)[0]
                    theirs = None if threads else peer_time(bench, feature.name)
                    remark = f" {theirs / seconds:.1f}×" if theirs else ""
                    behind += [f"{feature.name}, {setting}"] * bool(theirs and theirs < seconds)
                cells.append(f"{setting}: {1e9 * seconds / bench.traces.size:.3g}{remark}")
            print(
                f"{feature.name} ({feature.base}, {feature.base.classes} classes)\n  {' | '.join(cells)}",
                flush=True,
            )
    print("A peer is faster at:", "; ".join(behind) or "none of them")
    return 0


if __name__ == "__main__":
    sys.exit(main())
