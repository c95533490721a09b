"""Settings for a process that runs only GliomaSeg: the command line or a worker."""

import ctypes
import gc
import mmap
import os
import sys
from functools import cache

HEAP_BYTES = 1 << 30
# The parameters of glibc's `mallopt`.
M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = -1, -4, -8

_is_heap_retained = False


def tune_process() -> None:
    """Configure threading and allocation. Call before numpy is imported."""
    sys.setswitchinterval(0.0005)  # threads that call numpy must not wait for the GIL while another imports a library
    gc.set_threshold(100_000)  # imports would otherwise spend a tenth of their time in garbage collection
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # OpenBLAS spin-waits, and the matrices are small
    # These three are torch's, for training and GPUs.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")  # under load, spin-waiting threads starve each other
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    for variable in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(variable, "64")  # each input shape caches more kernels, up to 1024 by default
    if glibc := _load_glibc():
        _retain_heap(glibc)


def is_heap_retained() -> bool:
    """Return whether `malloc` reuses large freed blocks, so that a library needs no memory pool of its own."""
    return _is_heap_retained


def release_memory(*, between_studies: bool = False) -> None:
    """Return freed memory to the OS. With `between_studies`, a retained heap is kept for the next study."""
    gc.collect(1)
    if (glibc := _load_glibc()) and not (between_studies and _is_heap_retained):
        glibc.malloc_trim(0)
        if _is_heap_retained:
            _retain_heap(glibc)


def _retain_heap(glibc: ctypes.CDLL) -> None:
    """Serve all threads from one heap of huge pages, which keeps freed blocks.

    By default each large array is mapped anew, and its page faults cost about as much as the arithmetic on it.
    """
    global _is_heap_retained
    for parameter, value in ((M_ARENA_MAX, 1), (M_MMAP_MAX, 0), (M_TRIM_THRESHOLD, -1)):
        glibc.mallopt(parameter, value)
    glibc.malloc.restype = ctypes.c_void_p
    if address := glibc.malloc(HEAP_BYTES):  # address space only: no page is resident until it is used
        glibc.madvise(ctypes.c_void_p(address - address % mmap.PAGESIZE), HEAP_BYTES, mmap.MADV_HUGEPAGE)
        glibc.free(ctypes.c_void_p(address))
    _is_heap_retained = True


@cache
def _load_glibc() -> ctypes.CDLL | None:
    library = ctypes.CDLL(None) if sys.platform == "linux" else None
    return library if hasattr(library, "gnu_get_libc_version") else None
