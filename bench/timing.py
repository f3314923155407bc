"""Runs the product and its peers, checks that their outputs are equal, and times them."""

import json
import mmap
import shlex
import shutil
import statistics
import subprocess
import sys
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Json = dict[str, Any]
Command = Sequence[str | Path]
PEERS = Path(__file__).resolve().parent / "peers"
# A command is not repeated once its runs have taken this long.
ENOUGH_SECONDS = 14


@dataclass(frozen=True)
class Result:
    """One row of the table. `limit` is the least speed-up over the peer or, with no peer, the most that is allowed."""

    work: str
    ours: float
    limit: float
    unit: str = "s"
    peer: str = ""
    theirs: float = 0

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours

    @property
    def met(self) -> bool:
        return self.ratio >= self.limit if self.peer else self.ours < self.limit


@dataclass(frozen=True)
class Timed:
    seconds: float
    mebibytes: float
    stdout: str


@dataclass(frozen=True)
class Peer:
    name: str
    command: Command
    speed_up: float


def summary(runs: Sequence[Timed]) -> Timed:
    """The median time, the most memory, and the last stdout."""
    return Timed(statistics.median(run.seconds for run in runs), max(run.mebibytes for run in runs), runs[-1].stdout)


def within(factor: float) -> float:
    """The speed-up of something that takes `factor` times as long."""
    return 1 / factor


def call(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{Path(command[0]).name} failed with {done.returncode}:\n{done.stdout[-2000:]}{done.stderr[-2000:]}")
    return done.stdout


def shell(script: str, *arguments: str | Path) -> Command:
    return ["bash", "-euo", "pipefail", "-c", script, "bash", *arguments]


def together(commands: Sequence[Command]) -> Command:
    """Runs the commands at once, and fails if any of them does."""
    started = "".join(f"{shlex.join(map(str, command))} & jobs+=($!); " for command in commands)
    return shell(f'jobs=(); {started}for job in "${{jobs[@]}}"; do wait "$job"; done')


def into_parts(folder: Path, commands: Sequence[Command]) -> Command:
    """Runs the commands at once. The stdout of each becomes one part in `folder`."""
    parts = [shell('"${@:2}" >"$1"', folder / f"part-{index:05}", *command) for index, command in enumerate(commands)]
    return shell('mkdir "$1" && "${@:2}"', folder, *together(parts))


def lines_of(path: Path) -> str:
    """DuckDB's way to read whole lines."""
    return f"read_csv('{path}', columns={{line: 'VARCHAR'}}, delim='\x01', quote='', header=false, auto_detect=false)"


def remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    path.unlink(missing_ok=True)


def touch_free_memory(mebibytes: int) -> None:
    """A virtual machine may hand free pages back to its host. Whoever writes to them next is several times slower."""
    mmap.mmap(-1, mebibytes << 20, flags=mmap.MAP_PRIVATE | mmap.MAP_POPULATE).close()


def checksum(output: Path) -> int:
    """Of a file, or of a folder's parts in order."""
    total = 0
    for path in sorted(output.glob("part-*")) if output.is_dir() else [output]:
        with path.open("rb") as file:
            while block := file.read(1 << 20):
                total = zlib.crc32(block, total)
    return total


def require_equal(ours: object, theirs: object, what: str) -> None:
    if ours != theirs:
        sys.exit(f"{what}: the outputs differ ({ours} and {theirs})")


class Session:
    """The settings of one run, and a scratch folder that also keeps the inputs."""

    def __init__(self, mapjob: Path, folder: Path, mebibytes: int, repeat: int) -> None:
        self.mapjob, self.folder, self.mebibytes, self.repeat = mapjob, folder, mebibytes, repeat
        self.ours, self.theirs = folder / "ours", folder / "theirs"
        folder.mkdir(parents=True, exist_ok=True)
        self.python = call(PEERS / "hadoop", "install").strip()

    def duckdb(self, sql: str) -> Command:
        return [self.python, PEERS / "duck.py", sql]

    def spark(self, *arguments: str | Path) -> Command:
        return ["env", "SPARK_LOCAL_IP=127.0.0.1", self.python, PEERS / "spark.py", *arguments]

    def job(self, source: Json, output: Json | None = None, verb: str = "run", **fields: object) -> Command:
        """A job with the default settings that writes to `ours`, unless it says otherwise."""
        files = {"path": str(self.ours), **(output or {})}
        return self.command({"input": source, "output": {"files": files}, **fields}, verb)

    def command(self, spec: Json, verb: str = "run") -> Command:
        """It holds until the next call, which writes the same file."""
        job = {"apiVersion": "mapjob.dev/v1alpha1", "kind": "MapJob", "metadata": {"name": "bench"}, "spec": spec}
        path = self.folder / "job.yaml"
        path.write_text(json.dumps(job, indent=1))
        return [self.mapjob, verb, path, "--json"]

    def once(self, command: Command, clear: Callable[[], object]) -> Timed:
        """The time and the peak memory of the whole process."""
        clear()
        touch_free_memory(self.mebibytes * 5 // 4 + 1)
        started = time.perf_counter()
        stdout = call("/usr/bin/time", "-f", "%M", "-o", self.folder / "memory", *command)
        return Timed(time.perf_counter() - started, int((self.folder / "memory").read_text()) / 1024, stdout)

    def time(self, command: Command, clear: Callable[[], object]) -> Timed:
        """The last run's output stays."""
        runs: list[Timed] = []
        while len(runs) < self.repeat and sum(run.seconds for run in runs) < ENOUGH_SECONDS:
            runs.append(self.once(command, clear))
        return summary(runs)

    def take_turns(self, job: Command, peer: Command) -> tuple[Timed, Timed]:
        """For a close race, which the machine's drift or one slow run would decide. No output stays."""
        rounds = [(self.once(job, self.clean), self.once(peer, self.clean)) for _ in range(self.repeat)]
        return summary([ours for ours, _ in rounds]), summary([theirs for _, theirs in rounds])

    def time_ours(self, command: Command) -> Timed:
        return self.time(command, lambda: remove(self.ours))

    def time_theirs(self, command: Command) -> Timed:
        return self.time(command, lambda: remove(self.theirs))

    def digest(self, output: Path, parquet: bool) -> str:
        """Of an output's rows, in any order."""
        files = output / "part-*" if output.is_dir() else output
        rows = f"read_parquet('{files}')" if parquet else lines_of(files)
        return call(*self.duckdb(f"SELECT count(*), sum(hash(one)) FROM {rows} one"))

    def race(self, work: str, job: Command, peers: Sequence[Peer], parquet: bool = False) -> Iterator[Result]:
        """Each peer writes to `theirs`. Its output must hold the same rows as the job's."""
        ours = self.time_ours(job)
        our_checksum = checksum(self.ours)
        for peer in peers:
            theirs = self.time_theirs(peer.command)
            if checksum(self.theirs) != our_checksum:
                require_equal(
                    self.digest(self.ours, parquet), self.digest(self.theirs, parquet), f"{work}, {peer.name}"
                )
            yield Result(work, ours.seconds, peer.speed_up, peer=peer.name, theirs=theirs.seconds)

    def clean(self) -> None:
        remove(self.ours)
        remove(self.theirs)
