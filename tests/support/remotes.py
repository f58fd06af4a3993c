"""Other machines that are really this one: a real sshd on 127.0.0.1, and a phone behind a stand-in adb."""

import contextlib
import getpass
import os
import shlex
import shutil
import signal
import socket
import subprocess
from pathlib import Path

import pytest

from autotune.runners import native
from benchmarks.exported import opencl_environment
from tests.support.drivers import driver_of, opencl_cpu, with_only
from tests.support.processes import children_of, wait_until

STRICT = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror")
SANITIZERS = ("-g", "-fsanitize=address,undefined", "-fno-sanitize-recover=all")
#: The C runner builds anew on each connection, and Intel's runtime takes a third of the time without its vectoriser.
QUICK_BUILDS = {"CL_CONFIG_USE_VECTORIZER": "false"}


def tool(name):
    return shutil.which(name, path=f"{os.environ['PATH']}:/usr/sbin") or pytest.skip(f"{name} is not installed")


def script(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


def quoted(*words):
    return shlex.join(map(str, words))


def sanitizer_environment(folder):
    """Reports go to files in the folder. Leaks count unless the driver's own code made them.

    The program sees only the CPU's driver. Mesa's leaks when it is loaded, and ASan refuses to load Intel's for GPUs.
    """
    driver = driver_of(opencl_cpu())
    theirs = driver.name, "libcommon_clang", "libopencl-clang", "libOclCpu", "libtbb", "libLLVM", "libOpenCL", "ld-"
    (folder / "drivers").write_text("".join(f"leak:{name}\n" for name in theirs))
    log = f'log_path="{folder}/report"'
    return {
        **with_only(driver, folder),
        "ASAN_OPTIONS": f"{log}:handle_segv=0:protect_shadow_gap=0:alloc_dealloc_mismatch=0:use_sigaltstack=0",
        "UBSAN_OPTIONS": log,
        "LSAN_OPTIONS": f"suppressions={folder}/drivers:print_suppressions=0",
    }


def sanitizer_reports(folder):
    return "".join(path.read_text() for path in folder.glob("report*"))


class Board:
    """Reached as `ssh:board`, by the real client with a configuration of its own."""

    def __init__(self, folder):
        self.folder, self._server = folder, None
        tool("cc")
        for key in ("host_key", "user_key"):
            subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        with socket.socket() as free:
            free.bind(("127.0.0.1", 0))
            self._port = free.getsockname()[1]
        environment = opencl_environment() | {"XDG_CACHE_HOME": folder / "a cache; $(false)"} | QUICK_BUILDS
        (folder / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{self._port}\nHostKey {folder}/host_key\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {folder}/user_key.pub\nAuthenticationMethods publickey\nDisableForwarding yes\n"
            f"""SetEnv {" ".join(f'"{name}={value}"' for name, value in environment.items())}\n"""
        )
        (folder / "known_hosts").write_text(f"[127.0.0.1]:{self._port} {(folder / 'host_key.pub').read_text()}")
        (folder / "ssh_config").write_text(
            f"Host *\nHostName 127.0.0.1\nPort {self._port}\nUser {getpass.getuser()}\nIdentitiesOnly yes\n"
            f"IdentityFile {folder}/user_key\nUserKnownHostsFile {folder}/known_hosts\n"
        )
        script(folder / "bin/ssh", f'exec {quoted(tool("ssh"), "-F", folder / "ssh_config")} "$@"')

    def switch_on(self):
        if self._server:
            return
        command = [tool("sshd"), "-D", "-f", self.folder / "sshd_config", "-E", self.folder / "log"]
        if os.geteuid() == 0:
            Path("/run/sshd").mkdir(exist_ok=True)  # It insists on this when it is root.
        (self.folder / "log").write_text("")
        self._server = subprocess.Popen(command)
        wait_until(lambda: "listening" in (self.folder / "log").read_text() or self._server.poll() is not None)
        assert self._server.poll() is None, (self.folder / "log").read_text()

    def processes(self):
        """All that its logins have started."""
        found = children_of(self._server.pid)
        for pid in found:
            found += children_of(pid)
        return found

    def drop_connections(self):
        for pid in self.processes():
            with contextlib.suppress(OSError):
                if Path(f"/proc/{pid}/comm").read_text().startswith("sshd"):
                    os.kill(pid, signal.SIGKILL)

    def switch_off(self):
        if self._server:
            self.drop_connections()
            self._server.kill()
            self._server.wait()
            self._server = None


def phone_driver(folder, name="phone.c"):
    """Builds phone.c, or another stand-in beside it, as an OpenCL library in the folder."""
    loader, library = Path(opencl_environment()["AUTOTUNE_OPENCL_LIBRARY"]), folder / "libOpenCL.so"
    linking = "-Wl,--no-as-needed", loader, f"-Wl,-rpath,{loader.parent}", "-ldl"
    source = Path(__file__).with_name(name)
    subprocess.run(
        [tool("cc"), "-shared", "-fPIC", "-iquote", native.FOLDER, source, *linking, "-o", library], check=True
    )
    return library


class Phone:
    """It has no compiler. The stand-in NDK builds for this machine, and phone.c is its OpenCL."""

    SERIAL = "a phone's $(serial)"

    def __init__(self, folder):
        self.folder, self.ndk, self._states = folder, folder / "ndk", folder / "states"
        self._states.mkdir()
        environment, library = opencl_environment(), phone_driver(folder)

        text_mode = folder / "text_mode"
        subprocess.run([tool("cc"), Path(__file__).with_name("text_mode.c"), "-o", text_mode], check=True)

        script(folder / "system/getprop", "echo arm64-v8a")
        for name in ("sh", "base64", "chmod", "mkdir", "mv", "uname", "wc", "ld"):  # PoCL needs the last.
            (folder / "system" / name).symlink_to(tool(name))
        script(
            self.ndk / "toolchains/llvm/prebuilt/linux-x86_64/bin/clang",
            f'[ "$1" = --target=aarch64-linux-android24 ] && shift && exec {quoted(tool("cc"))} "$@"',
        )
        environment |= {"AUTOTUNE_OPENCL_LIBRARY": library, "PHONE": self._states, "PATH": folder / "system"}
        environment |= {"TMPDIR": folder / "data local", "HOME": folder} | QUICK_BUILDS
        script(
            folder / "bin/adb",
            f'[ "$1 $3 $4" = "-s shell -T" ] || exit 2\n'
            f'if [ "$2" != {quoted(self.SERIAL)} ] || [ -e {quoted(self._states / "unplugged")} ]; then\n'
            "  echo \"adb: device '$2' not found\" >&2; exit 1\nfi\n"
            "shift 4; printf 'a banner with no end of line'\n"
            f'set -- env -i {quoted(*(f"{name}={value}" for name, value in environment.items()))} /bin/sh -c "$*"\n'
            f'[ -e {quoted(self._states / "on Windows")} ] || exec "$@"\n'
            f"""exec {tool("bash")} -o pipefail -c '"$@" < <("$0") | "$0" writing' {quoted(text_mode)} "$@" """,
        )

    def become(self, *states):
        for old in self._states.iterdir():
            old.unlink()
        for state in states:
            (self._states / state).touch()
