"""The build of the compiled core, with the compiler that the `ziglang` package brings.

The core has a plain C interface and uses no Python headers, so one wheel serves every version of
Python. On x86-64 the same source is compiled once for each instruction set.
"""

import os
import platform
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

CORE = Path(__file__).parent / "src" / "leastwise" / "numerics" / "core"
SOURCES = sorted(CORE.glob("source/*.cpp"))
# Contraction would fuse products and sums as the compiler likes, which breaks error-free sums.
FLAGS = ["-std=c++17", "-shared", "-fPIC", "-ffp-contract=off", "-fno-math-errno"]
FLAGS += ["-fno-exceptions", "-fno-rtti", "-fvisibility=hidden", "-Wall", "-Wextra"]
# The compiler's name for the processor of each instruction set.
PROCESSORS = {"baseline": "baseline", "avx2": "x86_64_v3", "avx512": "x86_64_v4"}


def compile_core(library: Path, instructions: str, cache: Path, *flags: str) -> None:
    """A step that compiles the core into one shared library.

    The compiler keeps its own libraries in `cache`, and not in a home that may be read-only.
    """
    with tempfile.TemporaryDirectory(dir=library.parent) as folder:
        built = Path(folder, library.name)
        command = [sys.executable, "-m", "ziglang", "cc", *FLAGS, "-O3", "-s", *flags]
        command += [f"-mcpu={PROCESSORS[instructions]}", *map(str, SOURCES), "-o", str(built)]
        caches = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(cache))
        subprocess.run(command, check=True, env=caches | dict(os.environ))
        os.replace(built, library)  # a running program keeps the file that it loaded


def platform_tag() -> str:
    """The wheel's name for this machine, which the compiler builds for.

    On macOS that is the release and the processor in use, and not those that Python was built for.
    """
    if sys.platform == "darwin":
        major, minor, *_ = map(int, platform.mac_ver()[0].split("."))
        return f"macosx_{major}_{minor if major < 11 else 0}_{platform.machine()}"
    return sysconfig.get_platform().replace("-", "_").replace(".", "_")


class CoreHook(BuildHookInterface):
    """The hook that compiles the core beside its Python files, and adds it to the wheel."""

    def initialize(self, version, build_data):
        system = platform_tag()
        names = list(PROCESSORS) if system.endswith(("x86_64", "amd64")) else ["baseline"]
        suffix = ".dll" if sys.platform == "win32" else ".so"
        libraries = [CORE / f"core_{name}{suffix}" for name in names]
        with tempfile.TemporaryDirectory() as cache, ThreadPoolExecutor() as pool:
            list(pool.map(compile_core, libraries, names, [Path(cache)] * len(names)))
        build_data["artifacts"] += [
            f"/{path.relative_to(self.root).as_posix()}" for path in libraries
        ]
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-{system}"
