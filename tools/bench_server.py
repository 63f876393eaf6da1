"""What HTTP costs eight streams, and what a shared prefix, the disk cache and n-gram drafts save.

python tools/bench_server.py MODEL.gguf [streams] [prefix] [resume] [drafts]
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from served import BINARY, Served

STREAMS, DEPTH, REPLY, ROUNDS, PREFIX, LONG = 8, 32, 96, 5, 4096, 8192


def some_tokens(count: int) -> list[int]:
    return random.choices(range(1000, 9000), k=count)


def stream(server: Served, prompt: list[int]) -> list[float]:
    """When each chunk came."""
    body = {"prompt": prompt, "n_predict": REPLY + 1, "ignore_eos": True, "stream": True}
    with server.open("/completion", body) as connection:
        return [time.monotonic() for line in connection.getresponse() if line.startswith(b"data:")]


def rate_of_streams(server: Served, prefixes: list[list[int]]) -> float:
    """Tokens a second from when all streams have their first token, with the default sampler."""
    with ThreadPoolExecutor(STREAMS) as pool:
        times = list(pool.map(lambda prefix: stream(server, prefix + some_tokens(DEPTH)), prefixes))
    start, end = max(one[0] for one in times), max(one[-1] for one in times)
    return sum(REPLY + 1 - sum(moment <= start for moment in one) for one in times) / (end - start)


def measure_streams(home: Path, model: str) -> None:
    server, served, plain = Served(home, ["-m", model]), [], []
    bench = f"bench -p 0 -n {REPLY} -d {DEPTH} --streams {STREAMS} -r 1 --no-limits -o json".split()
    for _ in range(ROUNDS):
        plain.append(json.loads(subprocess.check_output([BINARY, *bench, "-m", model]))[0]["avg_ts"])
        served.append(rate_of_streams(server, [[]] * STREAMS))
    server.stop()
    share = statistics.median(one / other for one, other in zip(served, plain, strict=True))
    print(f"streams: {statistics.median(served):.0f} t/s served, {statistics.median(plain):.0f} in bench, {share:.0%}")


def measure_prefix(home: Path, model: str) -> None:
    """Streams behind one long prefix, in turns with streams that each have their own."""
    server = Served(home, ["-m", model, "-c", str(2 * PREFIX), "--cache-disk", "0", "--spec-type", "none"])
    own = [some_tokens(PREFIX) for _ in range(STREAMS)]
    for prefix in own:
        server.post("/completion", {"prompt": prefix, "n_predict": 1})
    rounds = [(rate_of_streams(server, own[:1] * STREAMS), rate_of_streams(server, own)) for _ in range(ROUNDS)]
    server.stop()
    shared, apart = map(statistics.median, zip(*rounds, strict=True))
    print(f"prefix: {shared:.0f} t/s shared, {apart:.0f} apart, {shared / apart:.2f} times")


def measure_resume(home: Path, model: str) -> None:
    body, seconds = {"prompt": some_tokens(LONG), "n_predict": 1}, []
    for _ in range(2):
        server = Served(home, ["-m", model, "-c", str(2 * LONG)])
        server.post("/completion", {"prompt": some_tokens(8), "n_predict": 40})  # the weights get repacked
        start = time.monotonic()
        reused = server.post("/completion", body)["timings"]["cache_n"]
        seconds.append(time.monotonic() - start)
        server.stop()
        # So that the entries come from the disk, and not from the system's cache of it.
        for path in home.glob("prompts/*"):
            with path.open("rb") as file:
                os.fsync(file.fileno())
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
    read, resumed = seconds
    print(f"resume: {read:.1f} s to read, {resumed:.2f} s to resume {reused} tokens, {read / resumed:.0f} times faster")


def measure_drafts(home: Path, model: str) -> None:
    """Decoding with n-gram drafts, as a multiple of the speed without. It needs a model that follows instructions."""
    source = Path(__file__).with_name("served.py").read_text()
    edit = f"Rename the class Served to Server in this file, and print the whole file.\n\n```python\n{source}```"
    story = {"messages": [{"role": "user", "content": "Write a long story about a lighthouse."}], "ignore_eos": True}
    cases = {
        "an edit": {"messages": [{"role": "user", "content": edit}], "temperature": 0},
        "a story": story,
        "random letters": story
        | {
            "logit_bias": dict.fromkeys("ABCDEFGHIJKLMNOP", 100),
            "samplers": ["top_k", "temperature"],
            "top_k": 16,
            "temperature": 100,
        },
    }
    servers = [Served(home, ["-m", model, "--cache-disk", "0", "--spec-type", way]) for way in ("ngram-simple", "none")]
    for name, body in cases.items():
        ratios, drafted, accepted = [], 0, 0
        for seed in range(2 * ROUNDS - 1):
            body |= {"max_tokens": 200, "seed": seed}
            replies = {one: one.post("/v1/chat/completions", body) for one in random.sample(servers, k=2)}
            drafting, plain = (replies[one] for one in servers)
            assert drafting["choices"] == plain["choices"]
            ratios.append(plain["timings"]["predicted_ms"] / drafting["timings"]["predicted_ms"])
            drafted += drafting["timings"].get("draft_n", 0)
            accepted += drafting["timings"].get("draft_n_accepted", 0)
        spread = f"{min(ratios):.2f} to {max(ratios):.2f}"
        print(f"drafts, {name}: {statistics.median(ratios):.2f} ({spread}), {accepted} of {drafted} right")
    for server in servers:
        server.stop()


def main() -> None:
    if len(sys.argv) < 2:
        raise SystemExit(__doc__)
    measures = {
        "streams": measure_streams,
        "prefix": measure_prefix,
        "resume": measure_resume,
        "drafts": measure_drafts,
    }
    for name in sys.argv[2:] or measures:
        with tempfile.TemporaryDirectory() as home:
            measures[name](Path(home), sys.argv[1])


if __name__ == "__main__":
    main()
