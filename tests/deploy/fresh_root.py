"""A minimal Debian in a folder, and commands that run in it."""

import os
import platform
import re
import shutil
import subprocess
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).resolve().parents[2]
# Mounts and processes belong to these namespaces and end with the command. This process never sees such a mount, so
# removing the root cannot follow one.
CONFINED = ["unshare", "--mount", "--propagation", "private", "--pid", "--fork", "--kill-child"]
ENTER = """
root=$1 toolkit=$2 folder=$3
shift 3
mount -t proc proc "$root/proc"
[ -z "$toolkit" ] || mount --bind -o ro "$toolkit" "$root/usr/local/cuda"
exec chroot "$root" env --chdir="$folder" "$@"
"""


def tool(name):
    return shutil.which(name) or pytest.skip(f"there is no {name}")


def run(*words, status=0, **options):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, stdin=subprocess.DEVNULL, **options)
    assert done.returncode == status, (done.stdout + done.stderr)[-6000:]
    return done


def copy_context(to):
    """Copies what .dockerignore lets through."""
    rules = [line for line in (CHECKOUT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    assert rules[0] == "*" and all(re.fullmatch(r"![\w.]+", rule) for rule in rules[1:])
    to.mkdir(parents=True, exist_ok=True)
    run("cp", "-a", *(CHECKOUT / rule[1:] for rule in rules[1:]), to)


def host_apt_settings():
    """The arguments that give mmdebstrap this machine's release, mirror and proxy."""
    release = platform.freedesktop_os_release()
    if release["ID"] != "debian":
        pytest.skip("the fresh root takes its mirror from a Debian host")
    suite = release["VERSION_CODENAME"]
    wanted = [f"Release: {suite}", "Component: main", "Identifier: Packages"]
    mirrors = run("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", *wanted).stdout.split()
    options = re.findall(r"(?im)^Acquire::(?:https?::|Check-).*", run("apt-config", "dump").stdout)
    certificates = ["--include=ca-certificates"] if mirrors[0].startswith("https:") else []
    return suite, mirrors[0], [*certificates, *(f"--aptopt={option}" for option in options)]


class Root:
    def __init__(self, path):
        self.path = path

    def create(self):
        mmdebstrap = tool("mmdebstrap")
        if subprocess.run([*CONFINED, "true"], capture_output=True).returncode or os.geteuid():
            pytest.skip("a fresh root needs the rights to mount and to chroot")
        suite, mirror, options = host_apt_settings()
        options += [f"--dpkgopt={o}" for o in ("force-unsafe-io", "path-exclude=/usr/share/doc/*")]
        run(*CONFINED, mmdebstrap, "--mode=root", "--variant=apt", *options, suite, self.path, mirror)
        (self / "/usr/local/cuda").mkdir()

    def __truediv__(self, inside):
        return self.path / inside.lstrip("/")

    def run(self, *words, cwd="/", toolkit="", env=None, status=0):
        """Nothing of this process's environment gets in but its proxies, so no credential does."""
        settings = {name: os.environ[name] for name in ("http_proxy", "https_proxy") if name in os.environ}
        settings["PATH"] = "/usr/local/cuda/bin:/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        # To save time the build is not optimised, and outlives its source: a second installation compiles nothing.
        settings |= {"CMAKE_FLAGS": "-DCMAKE_BUILD_TYPE=None", "BUILD": "/var/cache/weft-build"}
        inside = ["-i", *(f"{name}={value}" for name, value in (settings | (env or {})).items()), *words]
        return run(*CONFINED, "sh", "-ec", ENTER, "enter", self.path, toolkit, cwd, *inside, status=status)

    def remove(self):
        assert str(self.path) not in Path("/proc/self/mountinfo").read_text()
        run("rm", "-rf", "--one-file-system", self.path)
