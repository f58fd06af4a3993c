"""Puts the C runner on a remote machine: built there by its `cc`, or here by the Android NDK."""

import base64
import hashlib
import logging
import os
import re
import shlex
import subprocess
import tempfile
from functools import cache
from pathlib import Path

from autotune.common.errors import DeviceError
from autotune.runners.native import runner_source
from autotune.runners.remote.links import Link

#: How a script exits when the runner is not there yet.
NOT_INSTALLED = 97
SECONDS = 300
FLAGS = ("-std=c99", "-O2", "-x", "c", "-", "-ldl")
#: A program for 4 KB pages does not start on a phone with 16 KB pages. The NDK aligns for those by itself from r28 on.
ANDROID_FLAGS = ("-Wl,-z,max-page-size=16384", "-Wl,-z,common-page-size=16384")
#: Android 7 is the first whose adb passes standard input and exit statuses.
ANDROID_API = 24
ANDROID_TARGETS = {
    "arm64-v8a": "aarch64-linux-android",
    "armeabi-v7a": "armv7a-linux-androideabi",
    "x86_64": "x86_64-linux-android",
    "x86": "i686-linux-android",
}

log = logging.getLogger("autotune")


@cache
def _path_variables(link: Link) -> str:
    """Shell code that sets `folder` and `runner`.

    The file's name has a digest of the source and the architecture, so that versions and machines can share a folder.
    """
    digest = hashlib.sha256(runner_source().encode()).hexdigest()[:16]
    return f'folder={link.tool.folder}; runner="$folder/runner-{digest}-$(uname -m 2>/dev/null)"'


def starting_script(link: Link) -> str:
    script = f'{_path_variables(link)}; [ -x "$runner" ] || exit {NOT_INSTALLED}; '
    if library := os.environ.get("AUTOTUNE_REMOTE_OPENCL_LIBRARY"):  # adb has no way to set the phone's environment.
        script += f"export AUTOTUNE_OPENCL_LIBRARY={shlex.quote(library)}; "
    return script + 'exec "$runner"' + ("" if link.tool.binary_safe else " escaped")


def install(link: Link) -> None:
    survey = 'echo; echo "found:$(command -v cc):$(getprop ro.product.cpu.abi 2>/dev/null):"'
    done = _run(link.command(survey), b"")
    if not (found := re.search(r"^found:(.*):(.*):", done.stdout, flags=re.MULTILINE)):
        raise link.unreachable(_error_line(done))
    compiler, abi = found.groups()
    if not compiler and not abi:
        raise DeviceError(
            f"{link} has no C compiler to build the runner; install one there (apt install gcc libc6-dev)"
        )
    if compiler:
        payload, making = runner_source().encode(), f'cc {" ".join(FLAGS)} -o "$runner.$$"'
    else:
        program = _built_for_android(abi)
        payload = base64.b64encode(program)  # On Windows, adb passes only text unchanged.
        making = f'base64 -d >"$runner.$$" && [ $(wc -c <"$runner.$$") -eq {len(program)} ] && chmod 700 "$runner.$$"'
    log.warning("Installing the runner on %s", link)
    # The file is renamed last, so that a partial one is never run.
    script = f'{_path_variables(link)}; mkdir -p "$folder" && {making} && mv "$runner.$$" "$runner"'
    done = _run(link.command(script), payload)
    if done.returncode:
        raise DeviceError(f"cannot install the runner on {link} ({_error_line(done)}); check its compiler and its disk")


def _built_for_android(abi: str) -> bytes:
    if abi not in ANDROID_TARGETS:
        raise DeviceError(f"the runner cannot be built for Android on {abi!r:.60}")
    with tempfile.TemporaryDirectory() as folder:
        compiler, built = _ndk_compiler(), Path(folder, "runner")
        target = f"--target={ANDROID_TARGETS[abi]}{ANDROID_API}"
        done = _run([str(compiler), target, *FLAGS, *ANDROID_FLAGS, "-o", str(built)], runner_source().encode())
        if done.returncode:
            raise DeviceError(f"{compiler} cannot build the runner ({_error_line(done)}); install a recent NDK")
        return built.read_bytes()


def _ndk_compiler() -> Path:
    """The clang of the NDK that the environment names, or else of the newest NDK in an Android SDK."""

    def named(*variables: str) -> list[Path]:
        return [Path(value) for variable in variables if (value := os.environ.get(variable))]

    ndks = named("ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "ANDROID_NDK")
    usual = [folder / "Android/Sdk" for folder in (Path.home(), *named("LOCALAPPDATA"))]
    usual.append(Path.home() / "Library/Android/sdk")
    for sdk in (*named("ANDROID_HOME", "ANDROID_SDK_ROOT"), *usual):
        ndks += sorted(sdk.glob("ndk/*"), key=lambda ndk: list(map(int, re.findall(r"\d+", ndk.name))), reverse=True)
    for ndk in ndks:
        for name in ("clang.exe", "clang"):
            for compiler in ndk.glob(f"toolchains/llvm/prebuilt/*/bin/{name}"):
                return compiler
    raise DeviceError(
        "building the runner for a phone needs the Android NDK; install it (Android Studio: SDK Manager, SDK Tools, "
        "NDK), and set ANDROID_NDK_HOME to its folder"
    )


def _run(command: list[str], given: bytes) -> subprocess.CompletedProcess[str]:
    # The output goes to a file, since ssh's ControlMaster stays in the background and would keep a pipe open.
    with tempfile.TemporaryFile() as output:
        try:
            code = subprocess.run(command, input=given, stdout=output, stderr=output, timeout=SECONDS).returncode
        except subprocess.TimeoutExpired:
            return subprocess.CompletedProcess(command, 1, f"no answer in {SECONDS} s")
        output.seek(0)
        return subprocess.CompletedProcess(command, code, output.read().decode(errors="replace"))


def _error_line(done: subprocess.CompletedProcess[str]) -> str:
    lines = done.stdout.strip().splitlines() or [f"exit status {done.returncode}"]
    return next((line for line in lines if "error" in line), lines[-1])[:500]
