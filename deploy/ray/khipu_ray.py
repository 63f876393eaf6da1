"""khipu's replicas on Ray Serve, behind one endpoint. Flags that are not listed here go to each `khipu serve`."""

import argparse
import math
import os
import shlex
import signal
from itertools import pairwise
from pathlib import Path
from typing import Any

import ray
from gateway import RANDOM_SEEDS, Gateway
from ray import serve
from ray.serve.config import RequestRouterConfig
from replica import Replica


def build(args: dict[str, Any]) -> serve.Application:
    """The application, for Ray's configuration files. docs/ray.md lists the arguments."""
    threads, parallel = int(args.get("threads", 1)), int(args.get("parallel", 32))
    least = int(args.get("replicas", 2))
    flags = args.get("flags", [])
    command = [args.get("khipu", "khipu"), "serve", "-t", str(threads), "-np", str(parallel)]
    command += shlex.split(flags) if isinstance(flags, str) else map(str, flags)
    replicas = serve.deployment(
        Replica,
        ray_actor_options={"num_cpus": float(args.get("cpus", threads)), "num_gpus": float(args.get("gpus", 0))},
        # Past this, Ray takes a request to the next replica on its ring, which must then read it whole.
        max_ongoing_requests=2 * parallel,
        autoscaling_config={
            "min_replicas": least,
            "max_replicas": max(int(args.get("max_replicas", least)), least),
            "target_ongoing_requests": math.ceil(parallel / 2),
        },
        request_router_config=RequestRouterConfig(
            request_router_class="ray.serve.experimental.consistent_hash_router.ConsistentHashRouter"
        ),
        health_check_period_s=1,
        graceful_shutdown_timeout_s=120,
    )
    gateway = serve.deployment(
        Gateway, ray_actor_options={"num_cpus": 0}, num_replicas=int(args.get("gateways", 1)), max_ongoing_requests=1000
    )
    have_seed = any(flag in ("-s", "--seed") and int(value) not in RANDOM_SEEDS for flag, value in pairwise(command))
    return gateway.bind(replicas.bind(command), have_seed)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False, add_help=False)
    parser.add_argument("--help", action="help")  # -h would swallow -hf
    parser.add_argument("--khipu", default="khipu", help="the program")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8080)
    parser.add_argument("--replicas", type=int, default=2)
    parser.add_argument("--max-replicas", type=int, default=0, help="to scale up to")
    parser.add_argument("--threads", type=int, help="of each; by default they share the cores")
    parser.add_argument("--parallel", type=int, default=32, help="requests that each runs at once")
    known, flags = parser.parse_known_args()
    if known.replicas < 1:
        parser.error("--replicas must be at least 1")
    most = max(known.replicas, known.max_replicas)
    threads = known.threads or max(len(os.sched_getaffinity(0)) // most, 1)

    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.getenv("PYTHONPATH")]))
    os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
    ray.init(address="local", num_cpus=most * threads, include_dashboard=False, _node_ip_address="127.0.0.1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        serve.start(http_options={"host": known.host, "port": known.port})
        serve.run(build(vars(known) | {"threads": threads, "flags": flags}))
        print(f"khipu is listening on http://{known.host}:{known.port}", flush=True)
        while True:
            signal.pause()
    except KeyboardInterrupt:
        pass
    finally:
        serve.shutdown()
        ray.shutdown()


if __name__ == "__main__":
    main()
