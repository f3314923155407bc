"""Installs `mapper.python.requirements` with pip, once for all processes that share a cache."""

from __future__ import annotations

import fcntl
import hashlib
import importlib
import importlib.util
import os
import shlex
import shutil
import site
import subprocess
import sys
import time
from collections import deque
from pathlib import Path

import mapjob
from mapjob._failures import Fatal

INSTALLING = "installing mapper.python.requirements"


def provide(requirements: list[str], pod_scratch: str | None) -> None:
    """Puts the packages first on the path, for this process and for those that it starts."""
    cache = Path(pod_scratch or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mapjob")
    arguments = [word for line in requirements for word in (shlex.split(line) if line.startswith("-") else [line])]
    key = hashlib.sha256(repr((sys.executable, sys.version, arguments)).encode())
    # A requirements file or a wheel may change and keep its name.
    for word in filter(os.path.isfile, arguments):
        key.update(Path(word).read_bytes())
    packages = cache / "python" / key.hexdigest()[:16]
    if not packages.exists():
        packages.parent.mkdir(parents=True, exist_ok=True)
        with open(packages.with_suffix(".lock"), "w") as lock:
            await_lock(lock.fileno())
            if not packages.exists():
                install(arguments, packages, keeps_downloads=pod_scratch is None)
    sys.path.insert(0, str(packages))
    site.addsitedir(str(packages))
    for variable, folder in (("PYTHONPATH", packages), ("PATH", packages / "bin")):
        os.environ[variable] = os.pathsep.join(filter(None, (str(folder), os.environ.get(variable))))
    importlib.invalidate_caches()


def await_lock(descriptor: int) -> None:
    while True:
        try:
            return fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            mapjob.status(INSTALLING)
            time.sleep(0.2)


def install(arguments: list[str], packages: Path, keeps_downloads: bool) -> None:
    """The folder appears only when it is whole."""
    if importlib.util.find_spec("pip") is None:
        raise Fatal("MapperNotFound", f"mapper.python.requirements needs pip, which {sys.executable} lacks")
    staging = packages.with_suffix(".partial")
    shutil.rmtree(staging, ignore_errors=True)
    staging.mkdir()
    target = staging / "packages"
    target.mkdir()
    command = [sys.executable, "-m", "pip", "install", "--no-input", "--disable-pip-version-check"]
    command += ["--target", str(target), *([] if keeps_downloads else ["--no-cache-dir"]), *arguments]
    print(f"Installing mapper.python.requirements into {packages}", file=sys.stderr)
    mapjob.status(INSTALLING)
    environment = {**os.environ, "TMPDIR": str(staging)}
    last_lines: deque[str] = deque(maxlen=40)
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment) as pip:
        for line in pip.stdout or ():
            last_lines.append(line.decode(errors="replace").rstrip())
            mapjob.status(INSTALLING)
    if pip.returncode == 0:
        target.rename(packages)
    shutil.rmtree(staging, ignore_errors=True)
    if pip.returncode != 0:
        print("\n".join(last_lines), file=sys.stderr)
        said = "\n".join(line[:200] for line in list(last_lines)[-4:])
        raise Fatal("MapperFailed", f"pip could not install mapper.python.requirements\n{said}")
