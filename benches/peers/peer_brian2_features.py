"""Times Brian2 (cpp_standalone, float32) on a model file of `features.py`, and prints a line of JSON.

The line is `null` if Brian2 lacks the feature.
"""

import argparse
import json
import statistics
from pathlib import Path

import brian2_standalone as standalone
from brian2_twin import Twin
from model_keys import Keys

LACKING = ("fixed_point", "readout")


def measure(keys: Keys, threads: int, repeats: int) -> dict[str, float | None]:
    standalone.configure(keys.left["dt"], threads)
    twin = Twin(keys)
    model = twin.build()
    twin.run()
    with standalone.compiled():
        runs = [standalone.execute() for _ in range(repeats)]
        return {
            "total_s": twin.preparation_s + statistics.median(run.program_s for run in runs),
            "loop_s": statistics.median(run.loop_s for run in runs),
            "rate_hz": model.rate_hz(twin.duration),
            "mean_weight": model.mean_weight(),
        }


def main() -> None:
    cli = argparse.ArgumentParser(description=__doc__)
    cli.add_argument("model", type=Path, help="the model.toml in the folder of a run")
    cli.add_argument("--threads", type=int, default=1)
    cli.add_argument("--repeats", type=int, default=3, help="times are the medians of these")
    args = cli.parse_args()
    keys = Keys(args.model)
    print(json.dumps(None if any(map(keys.has, LACKING)) else measure(keys, args.threads, args.repeats)))


if __name__ == "__main__":
    main()
