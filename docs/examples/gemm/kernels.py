"""The C template, compiled once for each register tile and vector width, and called through ctypes."""

import ctypes
import functools
import hashlib
import os
import shutil
import subprocess
from pathlib import Path

SOURCE = Path(__file__).with_name("kernel.c")
COMPILER = shutil.which(os.environ.get("CC", "cc"))
FLAGS = ("-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC")
UNPACKED, PACKED_HERE, PREPACKED = range(3)

_index = ctypes.c_longlong


class Operand(ctypes.Structure):
    _fields_ = (
        ("data", ctypes.c_void_p),
        ("across", _index),
        ("along", _index),
        ("panels", ctypes.c_void_p),
        ("packing", _index),
    )


@functools.cache
def _macros():
    """They name both the compiler's version and this processor's instructions."""
    command = [COMPILER, "-march=native", "-dM", "-E", SOURCE]
    return subprocess.run(command, capture_output=True, check=True).stdout if COMPILER else b""


def registers():
    """Returns the widths of this processor's vectors, in numbers, and how many such vectors it holds."""
    if b"__AVX512F__" in _macros():
        return [4, 8], 32
    return ([4], 16) if b"__AVX__" in _macros() else ([2], 32 if b"__aarch64__" in _macros() else 16)


@functools.cache
def kernel(cache, mr, nr, lanes):
    fingerprint = hashlib.sha256(_macros() + SOURCE.read_bytes() + " ".join(FLAGS).encode()).hexdigest()[:12]
    path = cache / f"{mr}x{nr}x{lanes}-{fingerprint}.so"
    if not path.exists():
        unfinished, sizes = path.with_suffix(f".{os.getpid()}"), [f"-DMR={mr}", f"-DNR={nr}", f"-DLANES={lanes}"]
        subprocess.run([COMPILER, *FLAGS, *sizes, SOURCE, "-o", unfinished], check=True)
        unfinished.replace(path)
    library = ctypes.CDLL(str(path))
    operand = ctypes.POINTER(Operand)
    library.gemm.argtypes = [*[_index] * 3, operand, operand, ctypes.c_void_p, *[_index] * 4]
    library.prepack.argtypes = [operand, *[_index] * 4]
    library.gemm.restype = library.prepack.restype = None
    return library
