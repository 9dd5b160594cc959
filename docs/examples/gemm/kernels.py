"""The C template, compiled once for each register tile and called through ctypes."""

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
def _fingerprint():
    """The compiler's macros name both its version and this processor's instructions."""
    macros = subprocess.run([COMPILER, "-march=native", "-dM", "-E", SOURCE], capture_output=True, check=True).stdout
    return hashlib.sha256(macros + SOURCE.read_bytes() + " ".join(FLAGS).encode()).hexdigest()[:12]


@functools.cache
def kernel(cache, mr, nr):
    path = cache / f"{mr}x{nr}-{_fingerprint()}.so"
    if not path.exists():
        unfinished = path.with_suffix(f".{os.getpid()}")
        subprocess.run([COMPILER, *FLAGS, f"-DMR={mr}", f"-DNR={nr}", SOURCE, "-o", unfinished], check=True)
        unfinished.replace(path)
    library = ctypes.CDLL(str(path))
    operand = ctypes.POINTER(Operand)
    library.gemm.argtypes = [*[_index] * 3, operand, operand, ctypes.c_void_p, *[_index] * 4]
    library.prepack.argtypes = [operand, *[_index] * 4]
    library.gemm.restype = library.prepack.restype = None
    return library
