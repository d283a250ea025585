"""Builds of the core for other systems, and under the sanitizers."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from packaging.tags import mac_platforms

from hatch_build import FLAGS, SOURCES, compile_core, platform_tag
from leastwise.numerics.core import library

# Linking for Windows first builds that system's C library, which takes a minute or two.
TARGETS = [("x86_64-macos", "avx2"), ("aarch64-macos", "baseline")]
if os.environ.get("LINK_FOR_WINDOWS"):
    TARGETS.append(("x86_64-windows-gnu", "avx512"))


@pytest.mark.parametrize(("target", "instructions"), TARGETS)
def test_it_cross_compiles_without_warnings(target, instructions, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # so that no compiler of the machine's can help
    built = tmp_path / ("core.dll" if "windows" in target else "core.so")
    compile_core(built, instructions, tmp_path, "-target", target, "-Werror", "-O1")
    content = built.read_bytes()
    assert content.startswith(b"MZ" if "windows" in target else b"\xcf\xfa\xed\xfe")
    assert b"ccumulate" in content


def test_it_compiles_for_windows_without_warnings(tmp_path):
    flags = [*FLAGS, "-Werror", "-target", "x86_64-windows-gnu", "-mcpu=x86_64_v4", "-c"]
    flags.remove("-shared")
    cache = dict.fromkeys(("ZIG_GLOBAL_CACHE_DIR", "ZIG_LOCAL_CACHE_DIR"), str(tmp_path))
    for source in SOURCES:
        built = tmp_path / f"{source.stem}.obj"
        command = [sys.executable, "-m", "ziglang", "cc", *flags, "-O1", source, "-o", built]
        subprocess.run(command, env=os.environ | cache, check=True)
        assert built.read_bytes().startswith(b"\x64\x86")  # a COFF file for x86-64


def test_the_processor_is_judged_as_numpy_judges_it():
    from numpy._core._multiarray_umath import __cpu_features__ as features

    expected = ["baseline"]
    if features.get("AVX2") and features.get("FMA3"):
        expected.append("avx2")
        if features.get("AVX512_SKX"):
            expected.append("avx512")
    assert list(library.supported()) == expected


@pytest.mark.skipif(sys.platform != "linux" or not shutil.which("g++"), reason="needs GCC on Linux")
def test_the_loops_pass_under_the_address_and_undefined_behaviour_sanitizers(tmp_path):
    """The build has eight lanes, so that those of AVX-512 are tried on every machine."""
    runtimes = [
        subprocess.check_output(["g++", f"-print-file-name={name}"], text=True).strip()
        for name in ("libasan.so", "libstdc++.so")
    ]
    if not Path(runtimes[0]).is_absolute():
        pytest.skip("GCC has no sanitizers here")
    built = tmp_path / "core.so"
    sanitizing = ["-O0", "-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-Werror"]
    subprocess.run(["g++", *FLAGS, *sanitizing, "-DLANES=8", *SOURCES, "-o", built], check=True)
    settings = {
        "CORE_UNDER_TEST": str(built),
        "LD_PRELOAD": " ".join(runtimes),
        "ASAN_OPTIONS": "detect_leaks=0",  # Python itself frees little at exit
    }
    tests = [Path(__file__).with_name(name) for name in ("test_loops.py", "test_border.py")]
    command = [sys.executable, "-m", "pytest", "-qsx", "-p", "no:cacheprovider", *tests]
    done = subprocess.run(command, env=os.environ | settings, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[:3000]


@pytest.mark.parametrize(("release", "machine"), [("15.3.1", "arm64"), ("10.15.7", "x86_64")])
def test_a_wheel_that_is_built_on_macos_can_be_installed_there(release, machine, monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(platform, "mac_ver", lambda: (release, (), machine))
    monkeypatch.setattr(platform, "machine", lambda: machine)
    assert platform_tag() in mac_platforms(tuple(map(int, release.split(".")[:2])), machine)
