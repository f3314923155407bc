#!/usr/bin/env python3
"""Measures the operator on the lab, with the image that was last loaded. Prints a Markdown table.

Rows that say "stand-in" use the real API server and MinIO but start no containers: see stand_ins.py.
"""

import argparse
import contextlib
import json
import os
import re
import statistics
import subprocess
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from cluster_clients import S3, Json, Kubernetes, kubectl
from memory_store import MemoryStore
from server_rows import has, rclone
from stand_ins import SCHEDULER, Kubelet, Listing
from timing import call, shell

LAB = Path(__file__).resolve().parent.parent / "tests/lab"
BUSYBOX = "lab.local/busybox:1"
OPERATOR = "mapjob-system"
ROUNDS = 3
Row = tuple[str, str, str, bool]


class Race(NamedTuple):
    """The seconds from a job's creation until it is complete and until its pods are gone, and its API writes."""

    complete: float
    gone: float
    writes: int


class Bench:
    """A namespace and a bucket of one name."""

    def __init__(self) -> None:
        self.name = f"bench-{uuid.uuid4().hex[:8]}"
        self.api, self.s3 = Kubernetes(), S3()
        self.jobs = f"/apis/mapjob.dev/v1alpha1/namespaces/{self.name}/mapjobs"
        self.s3.call("PUT", self.name)
        kubectl("create", "namespace", self.name)
        keys = [f"--from-literal={key}={value}" for key, value in self.s3.settings.items()]
        kubectl("-n", self.name, "create", "secret", "generic", "s3", *keys)
        kubectl("-n", self.name, "wait", "--for=create", "serviceaccount/default")

    def close(self) -> None:
        kubectl("delete", "namespace", self.name, "--timeout=10m")
        self.s3.call("DELETE", self.name, headers={"x-minio-force-delete": "true"})

    def spec(self, name: str, splits: int, **fields: object) -> Json:
        """A MapJob over `splits` lines, each a split."""
        self.s3.call("PUT", f"{self.name}/{name}.txt", b"123456789\n" * splits)
        source = {"paths": [f"s3://{self.name}/{name}.txt"], "secretName": "s3", "splitSize": 10}
        target = {"path": f"s3://{self.name}/{name}/", "secretName": "s3"}
        spec = {"input": {"files": source}, "output": {"files": target}, **fields}
        return {"apiVersion": "mapjob.dev/v1alpha1", "kind": "MapJob", "metadata": {"name": name}, "spec": spec}

    def statuses(self, path: str, job: Json) -> Iterator[Json]:
        """Creates a job, and yields each status that its controller writes until it is complete."""
        created = self.api.call("POST", path, job)
        # A new job already has a status: the API server's default, which holds no counts.
        last, own = created.get("status", {}), created["metadata"]
        for event in self.api.watch(path, own["resourceVersion"], f"fieldSelector=metadata.name={own['name']}"):
            status = event["object"].get("status", {})
            if status != last:
                last = status
                yield status
            if holds(status, "Complete"):
                return

    def timed(self, path: str, job: Json) -> Race:
        """Creates a job, waits until it is complete, and deletes it with its pods."""
        writes, started = self.writes(), time.monotonic()
        list(self.statuses(path, job))
        complete = time.monotonic() - started
        self.api.call("DELETE", f"{path}/{job['metadata']['name']}?propagationPolicy=Background")
        while self.api.call("GET", f"/api/v1/namespaces/{self.name}/pods?limit=1")["items"]:
            time.sleep(0.1)
        gone = time.monotonic() - started
        await_tidy_node()
        return Race(complete, gone, self.writes() - writes)

    def writes(self) -> int:
        counts = re.findall(
            r"^apiserver_request_total\{(.*)\} (\S+)$", kubectl("get", "--raw", "/metrics"), re.MULTILINE
        )
        wanted = re.compile(r'resource="(pods|jobs|mapjobs)".*verb="(POST|PUT|PATCH|DELETE|DELETECOLLECTION)"')
        return round(sum(float(count) for labels, count in counts if wanted.search(labels)))

    def leader(self) -> str:
        while True:
            pods = self.api.call("GET", f"/api/v1/namespaces/{OPERATOR}/pods?labelSelector=mapjob.dev/leader")["items"]
            names = [pod["metadata"]["name"] for pod in pods if "deletionTimestamp" not in pod["metadata"]]
            if len(names) == 1:
                return str(names[0])
            time.sleep(0.5)

    def peak_mib(self) -> float:
        """The most resident memory that the leader has had."""
        peak = resident_peak(f"--own-pod={self.leader()}\0")
        if peak is None:
            raise SystemExit("the operator's process is not on this machine")
        return peak


def resident_peak(words: str) -> float | None:
    """The peak resident MiB, the program's own pages included, of the process whose command line holds `words`."""
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError, IndexError):
            if words.encode() in (process / "cmdline").read_bytes():
                return int((process / "status").read_text().split("VmHWM:")[1].split()[0]) / 1024
    return None


def holds(status: Json, kind: str) -> bool:
    true = {condition["type"] for condition in status.get("conditions", []) if condition["status"] == "True"}
    if "Failed" in true:
        raise SystemExit(f"a job failed: {status}")
    return kind in true


def real_pods(bench: Bench, scale: float) -> Iterator[Row]:
    """The jobs take turns, since the machine's speed drifts. Each figure is the median of its rounds."""
    count = max(4, round(100 * scale))

    def indexed(name: str) -> Race:
        pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": BUSYBOX, "command": ["true"]}]}
        spec = {"completionMode": "Indexed", "completions": count, "parallelism": 16, "template": {"spec": pod}}
        return bench.timed(f"/apis/batch/v1/namespaces/{bench.name}/jobs", {"metadata": {"name": name}, "spec": spec})

    def mapped(name: str, mapper: Json, **fields: object) -> Race:
        race = bench.timed(bench.jobs, bench.spec(name, count, mapper=mapper, **fields))
        parts = [bench.s3.call("GET", f"{bench.name}/{name}/part-{split:05}") for split in range(count)]
        if b"".join(parts) != b"123456789\n" * count:
            raise SystemExit(f"the output of {name} is not its input")
        return race

    peer, built_in, foreign, reused = [], [], [], []
    await_tidy_node()
    for turn in range(ROUNDS):
        reused.append(mapped(f"reused-{turn}", {"grep": "5"}, parallelism=4, splitsPerPod=25))
        built_in.append(mapped(f"built-in-{turn}", {"grep": "5"}, parallelism=16))
        peer.append(indexed(f"peer-{turn}"))
        foreign.append(mapped(f"foreign-{turn}", {"image": BUSYBOX, "command": ["cat"]}, parallelism=16))

    def figures(races: list[Race]) -> tuple[Race, str]:
        complete, gone, writes = (statistics.median(column) for column in zip(*races, strict=True))
        each = ", ".join(f"{race.gone:.1f}" for race in races)
        words = f"complete after {complete:.1f} s, pods gone after {gone:.1f} s ({each}), {writes / count:.2f} writes a split"
        return Race(complete, gone, round(writes)), words

    theirs, words = figures(peer)
    yield f"An Indexed Job of {count} times `true`", words, "", True
    for work, races, limit in (
        ("A pod a split, `grep` built in", built_in, 1),
        ("A pod a split, `cat` in busybox behind the init container", foreign, 1.5),
        ("`splitsPerPod: 25`, `grep` built in", reused, 1 / 8),
    ):
        ours, words = figures(races)
        ratio = ours.gone / theirs.gone
        yield work, f"{words}; {ratio:.2f} of the Job's time", f"{limit:.2f} at most", ratio <= limit
    writes = figures(built_in)[0].writes
    yield (
        "API writes, `grep` built in",
        f"{writes} against the Job's {theirs.writes}",
        "no more",
        writes <= theirs.writes,
    )


def await_tidy_node() -> None:
    """Removing 100 sandboxes takes the node several seconds, which would count against whichever job ran next."""
    deadline = time.monotonic() + 180
    while subprocess.run([LAB / "cluster", "is-tidy"], check=False).returncode:
        if time.monotonic() > deadline:
            raise SystemExit("the node keeps the sandboxes of deleted pods; run `tests/lab/cluster up` again")
        time.sleep(2)


def task_memory(bench: Bench, scale: float) -> Iterator[Row]:
    mebibytes = max(64, round(2048 * scale))
    block = (b"x" * 127 + b"\n") * (1 << 13)
    with tempfile.NamedTemporaryFile() as file:
        file.writelines([block] * mebibytes)
        file.flush()
        call(*rclone("copyto", file.name, f":s3:{bench.name}/large.log"))
    job = bench.spec("large", 1)
    job["spec"]["input"]["files"] |= {"paths": [f"s3://{bench.name}/large.log"], "splitSize": "1Ti"}
    peaks = []
    with ThreadPoolExecutor(1) as pool:
        statuses = pool.submit(list, bench.statuses(bench.jobs, job))
        while not statuses.done():
            peaks.append(resident_peak("/task-runner\0") or 0)
            time.sleep(0.1)
    if statuses.result()[-1]["counters"]["outputBytes"] != mebibytes << 20 or not any(peaks):
        raise SystemExit("the large split was not copied, or its runner was not seen")
    work = f"One split of {mebibytes} MiB in a pod, MinIO to MinIO"
    yield work, f"the runner peaks at {max(peaks):.0f} MiB", "under 64 MiB", max(peaks) < 64


def warm_pods(bench: Bench, scale: float) -> Iterator[Row]:
    """A mapper that takes 5 s to start, with one of its pods killed midway. Then the runner's memory over many splits."""
    count = max(20, round(200 * scale))
    script = "sleep 5; while read -r line; do echo $line; done"
    mapper: Json = {"image": BUSYBOX, "command": ["sh", "-c", script], "protocol": "Persistent"}

    def kill_midway() -> None:
        while not has(f"{bench.name}/warm/part-{count // 2:05}"):
            time.sleep(0.1)
        pod = bench.api.call("GET", f"/api/v1/namespaces/{bench.name}/pods")["items"][0]["metadata"]["name"]
        bench.api.call("DELETE", f"/api/v1/namespaces/{bench.name}/pods/{pod}?gracePeriodSeconds=0")

    await_tidy_node()
    with ThreadPoolExecutor(1) as pool:
        started, killed = time.monotonic(), pool.submit(kill_midway)
        *_, status = bench.statuses(bench.jobs, bench.spec("warm", count, mapper=mapper, parallelism=4))
        seconds = time.monotonic() - started
    killed.result()
    parts = [bench.s3.call("GET", f"{bench.name}/warm/part-{split:05}") for split in range(count)]
    if b"".join(parts) != b"123456789\n" * count or status["counters"]["outputRecords"] != count:
        raise SystemExit("the output or the counters of the warm pods are not exact")
    yield f"{count} splits on 4 warm pods, one killed", f"complete after {seconds:.1f} s", "under 30 s", seconds < 30

    await_tidy_node()
    count, image = max(100, round(10_000 * scale)), "lab.local/bench-python:1"
    with tempfile.TemporaryDirectory() as folder:
        script = '"$1/python" up && eval "$("$1/python" env)" && "$1/python-root" "$2" "$MAPJOB_TEST_PYTHONS/oldest/bin/python3"'
        call(*shell(script, LAB, f"{folder}/root"))
        call(LAB / "cluster", "image", image, f"{folder}/root")
    mapper = {"image": image, "python": {"source": "def map(line): return {'line': line}"}}
    peaks = {}
    started = time.monotonic()
    for status in bench.statuses(bench.jobs, bench.spec("many", count, mapper=mapper, parallelism=1)):
        if peak := resident_peak("/mapjob/bin/task-runner\0"):
            peaks[status["splits"]["succeeded"]] = peak
    seconds = time.monotonic() - started
    early, last = next(peak for done, peak in peaks.items() if done >= count / 5), max(peaks.values())
    figure = f"{seconds:.0f} s; the runner peaks at {early:.1f} MiB after a fifth, and at {last:.1f} MiB in the end"
    yield f"{count:,} splits in one Python pod", figure, "under 96 MiB, and flat", last < min(96, early + 2)


def restart(bench: Bench, kubelet: Kubelet) -> tuple[float, float]:
    """Deletes the leader. Returns its peak MiB, and the seconds until its successor has made a pod."""
    peak, leader, stopped = bench.peak_mib(), bench.leader(), time.monotonic()
    bench.api.call("DELETE", f"/api/v1/namespaces/{OPERATOR}/pods/{leader}")
    while bench.leader() == leader:
        time.sleep(0.2)
    known = kubelet.pods
    while kubelet.pods == known:
        time.sleep(0.05)
    return peak, time.monotonic() - stopped


def many_splits(bench: Bench, scale: float) -> Iterator[Row]:
    paces = []
    for count in (round(10_000 * scale), round(100_000 * scale)):
        template = {"spec": {"schedulerName": SCHEDULER}}
        job = bench.spec(f"splits-{count}", count, parallelism=min(500, count // 10), podTemplate=template)
        sizes, restarted = [], None
        with Kubelet(bench.name) as kubelet, ThreadPoolExecutor(1) as pool:
            started = time.monotonic()
            for status in bench.statuses(bench.jobs, job):
                sizes.append(len(json.dumps(status)))
                if restarted is None and count / 2 <= status["splits"]["succeeded"] < count * 0.9:
                    restarted = pool.submit(restart, bench, kubelet)
            seconds = time.monotonic() - started
        if restarted is None:
            raise SystemExit(f"{count} splits end too soon for a restart midway; raise --scale")
        if (status["counters"]["inputRecords"], kubelet.pods) != (count, count):
            raise SystemExit(f"{count} splits gave {kubelet.pods} pods and {status['counters']}")
        first_peak, pause = restarted.result()
        # Without the restart, which would weigh more on the smaller job.
        paces.append((seconds - pause) / count)
        peak, rate = max(first_peak, bench.peak_mib()), len(sizes) / seconds
        work = f"{count:,} splits, parallelism {job['spec']['parallelism']} (stand-in kubelet)"
        yield work, f"{seconds:.0f} s; the operator peaks at {peak:.0f} MiB", "under 128 MiB", peak < 128
        figure = f"status of {max(sizes) / 1024:.1f} KiB at most, {rate:.2f} writes a second"
        yield work, figure, "16 KiB, 1", max(sizes) < 16384 and rate <= 1
        yield work, f"new pods {pause:.1f} s after the leader is deleted", "under 10 s", pause < 10
    figure = f"{paces[1] * 1000:.1f} ms a split against {paces[0] * 1000:.1f} ms"
    yield "The larger against the smaller", figure, "within 1.2 times", paces[1] <= 1.2 * paces[0]


def many_parts(bench: Bench, scale: float) -> Iterator[Row]:
    """Real pods write the parts: each of 100 splits has a row for every partition."""
    splits, partitions = 100, round(1000 * scale)
    rows = "".join(f'{{"key":"{key:04}"}}\n' for key in range(partitions)).encode()
    with MemoryStore(os.environ["LAB_HOST_IP"]) as store:
        store.put("rows.jsonl", rows * splits)
        access = {"secretName": "s3", "endpoint": store.url}
        source = {"paths": ["s3://bench/rows.jsonl"], "splitSize": len(rows), **access}
        target = {"path": "s3://bench/parts/", "partitionBy": ["key"], **access}
        for if_exists in ("Fail", "Replace"):
            output = {"files": target, "ifExists": if_exists}
            job = bench.spec(
                if_exists.lower(), 1, input={"files": source}, output=output, parallelism=2, reusePods=True
            )
            list(bench.statuses(bench.jobs, job))
        count = len(json.loads(store.objects["parts/_SUCCESS"].body)["parts"])
    # Each split but the last takes the first row of the next.
    if count != splits * partitions - 1:
        raise SystemExit(f"{count} parts were published")
    peak = bench.peak_mib()
    work = f"Publishing {count:,} parts over as many (stand-in store)"
    yield work, f"the operator peaks at {peak:.0f} MiB", "under 128 MiB", peak < 128


def many_jobs(bench: Bench, scale: float) -> Iterator[Row]:
    count = max(2, round(200 * scale))
    template = {"spec": {"schedulerName": SCHEDULER}}
    jobs = [bench.spec(f"small-{index}", 10, parallelism=4, podTemplate=template) for index in range(count)]
    version = bench.api.call("GET", f"{bench.jobs}?limit=1")["metadata"]["resourceVersion"]
    took: dict[str, float] = {}
    with Kubelet(bench.name):
        started = time.monotonic()
        threading.Thread(target=lambda: [bench.api.call("POST", bench.jobs, job) for job in jobs]).start()
        for event in bench.api.watch(bench.jobs, version, ""):
            if holds(event["object"].get("status", {}), "Complete"):
                took.setdefault(event["object"]["metadata"]["name"], time.monotonic() - started)
            if len(took) == count:
                break
    middle, last = statistics.median(took.values()), max(took.values())
    figure = f"all finish, the median after {middle:.0f} s and the last after {last:.0f} s; {bench.peak_mib():.0f} MiB"
    yield (
        f"{count} jobs of 10 splits at once (stand-in kubelet)",
        figure,
        "the last within 3 medians",
        last <= 3 * middle,
    )


def planning(bench: Bench, scale: float) -> Iterator[Row]:
    paces = []
    for count in (round(100_000 * scale), round(1_000_000 * scale)):
        with Listing(count, os.environ["LAB_HOST_IP"]) as listing:
            job = bench.spec(f"plan-{count}", 1, suspend=True)
            job["spec"]["input"]["files"] = {
                "paths": ["s3://listed/logs/"],
                "secretName": "s3",
                "endpoint": listing.url,
            }
            started = time.monotonic()
            status = next(status for status in bench.statuses(bench.jobs, job) if holds(status, "Planned"))
            seconds, peak = time.monotonic() - started, bench.peak_mib()
        if f"of {count} files" not in json.dumps(status):
            raise SystemExit(f"{count} objects were planned as {status}")
        paces.append(seconds / count)
        figure = f"{seconds:.1f} s; the operator peaks at {peak:.0f} MiB"
        yield (
            f"Planning {count:,} objects (stand-in listing)",
            figure,
            "under 256 MiB, linear",
            peak < 256 and paces[-1] <= 1.3 * paces[0],
        )


def custom_planning(bench: Bench, scale: float) -> Iterator[Row]:
    count = round(100_000 * scale)
    # The operator reads every split's hints for a job that reuses its pods.
    job = bench.spec("custom", 1, parallelism=1, reusePods=True)
    line = '{"split": {"page": &, "of": "https://api.example.com/v1/orders"}, "nodeLabels": {"zone": "a"}}'
    script = f"""case $0 in splits) seq {count} | sed 's|.*|{line}|';; read) sleep 600;; esac"""
    job["spec"]["input"] = {"custom": {"image": BUSYBOX, "command": ["sh", "-c", script]}}
    started = time.monotonic()
    status = next(status for status in bench.statuses(bench.jobs, job) if status.get("active"))
    seconds, peak = time.monotonic() - started, bench.peak_mib()
    if status["splits"]["total"] != count:
        raise SystemExit(f"{count} splits were planned as {status}")
    figure = f"{seconds:.1f} s to the first task; the operator peaks at {peak:.0f} MiB"
    yield f"A pod plans {count:,} splits of a custom input", figure, "under 128 MiB", peak < 128


PARTS: dict[str, Callable[[Bench, float], Iterator[Row]]] = {
    "pods": real_pods,
    "memory": task_memory,
    "warm": warm_pods,
    "splits": many_splits,
    "parts": many_parts,
    "jobs": many_jobs,
    "planning": planning,
    "custom": custom_planning,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", action="append", choices=PARTS, help="run this part; may be repeated")
    parser.add_argument("--scale", type=float, default=1.0, help="multiply every size by this")
    arguments = parser.parse_args()
    print("| Work | Measured | Target | Met |\n|---|---|---|---|")
    for part in arguments.only or PARTS:
        # This restarts the operator, so that its peak memory is that of this part alone.
        subprocess.run([LAB / "install-operator"], check=True, stdout=subprocess.DEVNULL)
        bench = Bench()
        try:
            bench.leader()
            for work, figure, target, met in PARTS[part](bench, arguments.scale):
                print(f"| {work} | {figure} | {target} | {'yes' if met else '**no**'} |", flush=True)
        finally:
            bench.close()


if __name__ == "__main__":
    main()
