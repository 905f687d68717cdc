"""What a command changes in its own process: threads and the collector."""

import atexit
import gc
import os
import sys

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3


def tune_for_starting() -> None:
    # Imports make many objects and no garbage, and the default of 700 has the collector walk them again and again.
    gc.set_threshold(20_000)
    # Nor need it walk them as the process ends.
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)
    # The arrays are small, and a pool's idle threads spin. This works only before numpy loads.
    for name in ("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"):
        os.environ.setdefault(name, "1")
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")


def tune_for_serving() -> None:
    """Threads that wait on I/O get their turn sooner, and the collector skips all that was loaded at the start."""
    import ctypes
    import platform

    sys.setswitchinterval(0.001)
    gc.freeze()
    if platform.libc_ver()[0] == "glibc":
        # It would raise these as it goes, and then each thread's heap would keep the room of every huge message.
        libc = ctypes.CDLL(None)
        libc.mallopt(_MMAP_THRESHOLD, 2 << 20)
        libc.mallopt(_TRIM_THRESHOLD, 4 << 20)
    if sys.platform != "win32":
        import resource

        # Each stream takes two open files, and the usual limit is 1,024. macOS refuses more than 10,240.
        allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 10_240 if most == resource.RLIM_INFINITY else most
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(allowed, wanted), most))
