"""Runs one side of a comparison on data that it has saved."""

import os
import subprocess
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from subprocess import DEVNULL

import numpy as np

from data import Array
from peers import PEERS, Job


def best_time(job: Job, patience: float) -> tuple[float, Array]:
    """The best of up to six runs, and of fewer once `patience` seconds have gone."""
    times: list[float] = []
    while len(times) < 6 and sum(times) < patience:
        start = time.perf_counter()
        answer = job()
        times.append(time.perf_counter() - start)
    return min(times), answer


@dataclass
class Bench:
    """Our benchmark's executable, the `leak` command, and a folder for files."""

    ours: str
    leak: str
    folder: Path

    def load(self, traces: Array, labels: Array, classes: int) -> None:
        self.traces, self.labels, self.classes = traces, labels, classes
        np.save(self.folder / "traces.npy", traces)
        np.save(self.folder / "labels.npy", labels)

    def library(self, workload: str, threads: int = 0) -> tuple[float, int, Array]:
        """Seconds, peak heap and answer."""
        files = [f"{name}.npy" for name in ("traces", "labels", "answer")]
        output = subprocess.check_output(
            [self.ours, workload, str(self.classes), *files],
            cwd=self.folder,
            env={**os.environ, "RAYON_NUM_THREADS": str(threads)},
        )
        seconds, heap = output.split()
        return float(seconds), int(heap), np.load(self.folder / "answer.npy")

    def command(self, words: str, patience: float) -> tuple[float, int]:
        """Seconds from start to exit, and the peak of its own memory, which one more run watches."""
        line = [self.leak, *words.split(), "traces.npy", "--labels", "labels.npy", "--json"]
        with subprocess.Popen(line, cwd=self.folder, stdout=DEVNULL, stderr=DEVNULL) as process:
            peak = 0
            while process.poll() is None:
                with suppress(OSError, IndexError):
                    status = Path(f"/proc/{process.pid}/status").read_text()
                    peak = max(peak, 1024 * int(status.split("RssAnon:")[1].split()[0]))
                time.sleep(0.001)

        def job() -> Array:
            subprocess.run(line, cwd=self.folder, check=True, capture_output=True)
            return np.empty(0)

        return best_time(job, patience)[0], peak

    def peer(self, workload: str, patience: float) -> tuple[float, Array]:
        """SCALib takes only `int16`; it gets other codes converted before the clock starts."""
        name, prepare = PEERS[workload]
        traces = self.traces.astype(np.int16, copy=False) if name == "SCALib" else self.traces
        seconds, answer = best_time(prepare(traces, self.labels, self.classes), patience)
        if workload in ("simulation", "smote"):
            answer = np.array([np.mean(answer.astype(float) ** power) for power in (1, 2)])
        return seconds, answer.ravel()
