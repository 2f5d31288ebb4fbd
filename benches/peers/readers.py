"""Times leak-io beside NumPy, h5py, SciPy and trsfile, and checks that the sums agree.

Both sides open a file from the page cache and sum all its values on one thread.
Arguments: leak-io's `sum` example, built with optimisation, and words that rows must contain.
"""

import math
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import scipy.io
import trsfile
from numpy.typing import NDArray

Array = NDArray[Any]

TRACES, SAMPLES = 10_000, 5_000
TEXT_TRACES = 1_000
REPEATS = 5


@dataclass
class Case:
    name: str
    values: Array
    write: Callable[[Path, Array], object]
    peer: Callable[[Path], float]
    arguments: tuple[str, ...] = ()


def total(values: Array) -> float:
    return float(values.sum(dtype=np.float64 if values.dtype.kind == "f" else np.int64))


def numpy_writer(save: Callable[..., None]) -> Callable[[Path, Array], None]:
    def write(path: Path, values: Array) -> None:
        with path.open("wb") as file:
            save(file, values)

    return write


def hdf5_writer(**options: object) -> Callable[[Path, Array], None]:
    def write(path: Path, values: Array) -> None:
        with h5py.File(path, "w") as file:
            file.create_dataset("traces", data=values, **options)

    return write


def matlab_writer(compressed: bool) -> Callable[[Path, Array], None]:
    def write(path: Path, values: Array) -> None:
        with path.open("wb") as file:
            scipy.io.savemat(file, {"traces": values}, do_compression=compressed)

    return write


def write_matlab_73(path: Path, values: Array) -> None:
    with h5py.File(path, "w", userblock_size=512) as file:
        file.create_dataset("traces", data=values.T, compression="gzip", compression_opts=3)
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file")


def trs_writer(title: int) -> Callable[[Path, Array], None]:
    def write(path: Path, values: Array) -> None:
        coding = values.itemsize | (0x10 if values.dtype.kind == "f" else 0)
        fields = (0x41, 4, TRACES, 0x42, 4, SAMPLES, 0x43, 1, coding, 0x44, 2, 16, 0x45, 1, title)
        records = np.hstack([np.zeros((TRACES, title + 16), np.uint8), values.view(np.uint8)])
        path.write_bytes(struct.pack("<BBIBBIBBBBBHBBBBB", *fields, 0x5F, 0) + records.tobytes())

    return write


def text_writer(form: str) -> Callable[[Path, Array], None]:
    return lambda path, values: np.savetxt(path, values, fmt=form, delimiter=",")


def load(path: Path) -> float:
    return total(np.load(path))


def load_mapped(path: Path) -> float:
    return total(np.load(path, mmap_mode="r"))


def load_archive(path: Path) -> float:
    with np.load(path) as archive:
        return total(archive["arr_0"])


def load_hdf5(path: Path) -> float:
    with h5py.File(path) as file:
        return total(file["traces"][:])


def load_matlab(path: Path) -> float:
    return total(scipy.io.loadmat(path)["traces"])


def load_trs(path: Path) -> float:
    with trsfile.open(str(path)) as traces:
        return sum(total(trace.samples) for trace in traces)


def text_loader(kind: str) -> Callable[[Path], float]:
    return lambda path: total(np.loadtxt(path, delimiter=",", dtype=kind))


def cases() -> Iterator[Case]:
    codes = np.random.default_rng(1).normal(0, 40, (TRACES, SAMPLES)).astype(np.int16)
    volts = codes.astype(np.float32) / 1024
    save = numpy_writer(np.save)
    yield Case(".npy i16", codes, save, load)
    yield Case(".npy i16, NumPy mapped", codes, save, load_mapped)
    yield Case(".npy f32", volts, save, load)
    yield Case(".npy i16 big-endian", codes.astype(">i2"), save, load)
    yield Case(".npy f16", volts.astype(np.float16), save, load)
    yield Case(".npy i32", codes.astype(np.int32), save, load)
    yield Case(".npy i16 Fortran", np.asfortranarray(codes), save, load)
    yield Case(".npy f32 Fortran", np.asfortranarray(volts), save, load)
    yield Case(".npz i16 stored", codes, numpy_writer(np.savez), load_archive)
    yield Case(".npz i16 deflated", codes, numpy_writer(np.savez_compressed), load_archive)
    yield Case("HDF5 i16 contiguous", codes, hdf5_writer(), load_hdf5)
    yield Case("HDF5 i16 chunked", codes, hdf5_writer(chunks=True), load_hdf5)
    yield Case("HDF5 i16 chunk a trace", codes, hdf5_writer(chunks=(1, SAMPLES)), load_hdf5)
    yield Case("HDF5 i16 gzip", codes, hdf5_writer(compression="gzip"), load_hdf5)
    shuffled = hdf5_writer(compression="gzip", shuffle=True)
    yield Case("HDF5 i16 gzip, shuffle", codes, shuffled, load_hdf5)
    yield Case("MATLAB 5 f64", volts.astype(np.float64), matlab_writer(False), load_matlab)
    yield Case("MATLAB 5 i16 compressed", codes, matlab_writer(True), load_matlab)
    yield Case("MATLAB 7.3 i16 gzip", codes, write_matlab_73, load_hdf5)
    yield Case(".trs i16", codes, trs_writer(0), load_trs)
    yield Case(".trs f32 unaligned", volts, trs_writer(255), load_trs)
    yield Case("CSV integers", codes[:TEXT_TRACES], text_writer("%d"), text_loader("i2"))
    yield Case("CSV floats", volts[:TEXT_TRACES], text_writer("%.6f"), text_loader("f8"))
    yield Case(
        "raw i16",
        codes,
        lambda path, values: values.tofile(path),
        lambda path: total(np.fromfile(path, np.int16)),
        ("i16", str(SAMPLES)),
    )


def race(program: str, case: Case, path: Path) -> tuple[float, float]:
    """The best seconds of ours and of the peer, taking turns."""
    ours = theirs = math.inf
    for _ in range(REPEATS):
        command = [program, str(path), *case.arguments]
        run = subprocess.run(command, capture_output=True, text=True, check=True)
        start = time.perf_counter()
        expected = case.peer(path)
        theirs = min(theirs, time.perf_counter() - start)
        ours = min(ours, float(run.stderr))
        found = float(run.stdout.split()[-1])
        if not math.isclose(found, expected, rel_tol=1e-9):
            sys.exit(f"{case.name}: our sum is {found}, and the peer's is {expected}")
    return ours, theirs


def main() -> None:
    program, *words = sys.argv[1:]
    print("| file | leak-io, million values/s | peer | ratio |\n| --- | --- | --- | --- |")
    for case in cases():
        if words and not any(word in case.name for word in words):
            continue
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "traces"
            case.write(path, case.values)
            ours, theirs = (case.values.size / 1e6 / time for time in race(program, case, path))
        print(f"| {case.name} | {ours:.0f} | {theirs:.0f} | {ours / theirs:.1f} |", flush=True)


if __name__ == "__main__":
    main()
