"""The rows of Python mappers, beside Ray Data, Daft and a bare loop. All run the same functions in one environment."""

import json
import random
import re
import sys
import textwrap
from collections.abc import Iterator
from pathlib import Path

import inputs
from inputs import files
from timing import PEERS, Command, Json, Peer, Result, Session, call, require_equal, shell, together

ENVIRONMENT = Path.home() / ".cache/mapjob-peers/frames"
PACKAGES = ["ray[data]==2.61.*", "daft==0.7.*", "onnxruntime", "tokenizers==1.0.*", "huggingface-hub"]
PACKAGES += ["adbc-driver-postgresql"]
FRAMES = PEERS / "frames.py"
EMBEDDING = PEERS.parent.parent / "examples/embed-table/job.yaml"


def interpreter() -> str:
    installed = ENVIRONMENT / "installed"
    if not installed.exists() or installed.read_text().split() != PACKAGES:
        call(sys.executable, "-m", "venv", ENVIRONMENT)
        call(ENVIRONMENT / "bin/pip", "install", "-q", *PACKAGES)
        installed.write_text("\n".join(PACKAGES))
    return str(ENVIRONMENT / "bin/python")


def imported(function: str) -> Json:
    """The mapper that runs a function of the peers' own file."""
    source = f"import sys\nsys.path.append({str(PEERS)!r})\nfrom frames import {function}"
    return {"python": {"source": source, "interpreter": interpreter()}}


def alone(*command: str | Path) -> Command:
    """With only loopback, no peer can look for a cloud's metadata server, or report its use."""
    return ["unshare", "--net", "--map-root-user", *shell('ip link set lo up && exec "$@"', *command)]


def race(session: Session, work: str, job: Command, peers: list[Peer], rows: str) -> Iterator[Result]:
    """`rows` is a query over the files `{}`. The peers name their files and spell their JSON in ways of their own."""

    def digest(pattern: Path) -> str:
        return call(*session.duckdb(f"SELECT count(*), sum(hash(one)) FROM ({rows.format(pattern)}) one"))

    ours = session.time_ours(job)
    for peer in peers:
        theirs = session.time_theirs(peer.command)
        require_equal(digest(session.ours / "part-*"), digest(session.theirs / "*"), f"{work}, {peer.name}")
        yield Result(work, ours.seconds, peer.speed_up, peer=peer.name, theirs=theirs.seconds)


def python(session: Session) -> Iterator[Result]:
    program, count = interpreter(), session.mebibytes * 3_000_000 // 2048

    def orders(kind: str) -> Path:
        query = inputs.ORDERS.format(rows=count)
        return inputs.kept(
            session, f"{count}.{kind}", lambda to: session.duckdb(f"COPY ({query}) TO '{to}' (FORMAT {kind})")
        )

    def peer(name: str, work: str, source: Path, speed_up: float) -> Peer:
        return Peer(name, alone(program, FRAMES, work, source, session.theirs), speed_up)

    lines, typed = orders("json"), orders("parquet")
    job = session.job(files(lines, format="jsonl"), mapper=imported("row as map"))
    peers = [peer("Daft's row function", "daft-map", lines, 3), peer("Ray Data's map", "ray-map", lines, 5)]
    rows = "SELECT id, domain, cents FROM read_ndjson('{}')"
    yield from race(session, f"A cheap Python map, {count:,} JSON rows", job, peers, rows)

    source = files(typed, format="parquet", columns=["id", "state", "total", "note"])
    job = session.job(source, {"format": "parquet"}, mapper=imported("columns as map_arrow"))
    peers = [
        peer("Daft's batch function", "daft-batches", typed, 1),
        peer("Ray Data's map_batches", "ray-batches", typed, 1),
    ]
    rows = "SELECT id, state, cents::BIGINT, note FROM read_parquet('{}')"
    yield from race(session, f"map_arrow, {count:,} rows from Parquet to Parquet", job, peers, rows)


def embedding(session: Session) -> Iterator[Result]:
    program, count, module = interpreter(), max(64, session.mebibytes), session.folder / "embed.py"
    (source,) = re.findall(r"source: \|\n(.*?)\n  output:", EMBEDDING.read_text(), re.DOTALL)
    module.write_text(textwrap.dedent(source))
    words, chance = re.findall(r"[a-z]+", (EMBEDDING.parents[2] / "LICENSE").read_text()), random.Random(1)
    path = session.folder / f"{count}-reviews.json"
    reviews = [" ".join(chance.choices(words, k=chance.randint(10, 60))) for _ in range(count)]
    path.write_text("".join(json.dumps({"id": index, "review": text}) + "\n" for index, text in enumerate(reviews)))
    # The first run downloads the model.
    (session.folder / "nothing").write_text("")
    call(program, FRAMES, "loop", session.folder / "nothing", "/dev/null", module)

    settings = {"file": str(module), "interpreter": program, "batchSize": 32}
    offline = [{"name": "HF_HUB_OFFLINE", "value": "1"}]
    source = files(path, format="jsonl", splitSize=path.stat().st_size // 16)
    job = session.job(source, mapper={"python": settings, "env": offline})
    loops: list[Command] = [
        ["env", "HF_HUB_OFFLINE=1", program, FRAMES, "loop", piece, session.theirs / piece.name, module]
        for piece in inputs.pieces(session, path)
    ]
    bare = Peer("A bare loop on every core", shell('mkdir "$1" && "${@:2}"', session.theirs, *together(loops)), 0.9)
    ours, theirs = session.time_ours(job), session.time_theirs(bare.command)
    # A batch is padded to its longest text, so the last digits depend on which texts share one.
    sides = [f"read_ndjson('{pattern}')" for pattern in (session.ours / "part-*", session.theirs / "*")]
    alike = f"SELECT count(*) FROM {sides[0]} a JOIN {sides[1]} b USING (id) WHERE list_distance(a.embedding, b.embedding) < 1e-4"
    require_equal(re.findall(r"\d+", call(*session.duckdb(alike))), [str(count)], "the embeddings")
    yield Result(f"Embedding {count:,} texts in 16 splits", ours.seconds, 0.9, peer=bare.name, theirs=theirs.seconds)
