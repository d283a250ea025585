"""The entry point, which runs a command and turns every way it can end into an exit status."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from pkgutil import resolve_name
from typing import NoReturn

from leastwise.errors import LeastwiseError, UsageError
from leastwise.present.text import safe


def run(arguments: Sequence[str]) -> int:
    """The exit status of one command, after running it. An expected error prints one line."""
    from leastwise.cli.parser import build_parser

    try:
        given = vars(build_parser().parse_args(arguments))
        status: int = resolve_name(given.pop("command"))(given) or 0
        sys.stdout.flush()
        return status
    except LeastwiseError as error:
        return _fail(str(error), 2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        return _fail("Not enough memory. Use fewer terms, folds or --threads.", 1)
    except BrokenPipeError:
        raise
    except OSError as error:
        return _fail(f"{error.filename or 'Cannot write the output'}: {error.strerror}.", 1)


def _fail(message: str, status: int) -> int:
    print(f"error: {safe(message)}", file=sys.stderr)
    return status


def _terminate(number: int, frame: object) -> NoReturn:
    raise SystemExit(128 + number)  # unwinding leaves the old outputs as they were


def main() -> NoReturn:
    """The whole process: it sets up signal handlers, runs the command, and exits."""
    signal.signal(signal.SIGTERM, _terminate)
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_DFL:
        signal.signal(signal.SIGHUP, _terminate)  # unless nohup has it ignored
    # Each of our threads calls BLAS by itself, so BLAS need not start any threads.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports make many objects that last, and searching them for garbage takes a tenth of a start.
    gc.set_threshold(100_000)
    try:
        status = run(sys.argv[1:])
    except KeyboardInterrupt:
        status = 130
    except BrokenPipeError:
        status = 0
    except SystemExit as stop:
        if not isinstance(stop.code, int) or stop.code < 128:
            raise
        status = stop.code
    else:
        if status == 0:
            gc.freeze()  # skips the search for garbage at exit, which would be as slow
            sys.exit(0)
    # Leave at once: Python would wait for busy threads, and flush a closed pipe noisily.
    sys.stderr.flush()
    os._exit(status)
