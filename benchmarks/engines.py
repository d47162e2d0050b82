"""Does `standard` train as good a voice as `g2pk`? Needs KSS.

    python benchmarks/engines.py [--workers N]

Each engine trains the small voice of `kss-10min` with `salt-n` tokens and three seeds. The metric is
whisper-small's negative log-likelihood of the validation text, in nats per character: lower is better.
The artifacts are cached in runs/engines/, so a second run repeats only what has changed.
"""

import argparse

from common import describe_hardware

from saltlib.experiment.experiment import open_experiment
from saltlib.experiment.profile import load_profile
from saltlib.stats.sentences import differences, intervals
from saltlib.text.pronunciation import ENGINES

SETTINGS = {
    "name": "engines",
    "arms": [{"name": engine, "scheme": "salt-n", "g2p": engine} for engine in ENGINES],
    "seeds": [0, 1, 2],
    "split": {"validation": 150},
    "training": {"checkpoint_every": 1500},
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    experiment = open_experiment(load_profile("kss-10min", SETTINGS | vars(parser.parse_args())))
    experiment.train()
    errors = experiment.evaluate_validation()
    by_seed = intervals(errors, ["arm", "seed"], ["whisper_loss"])
    table = by_seed.pivot(index="arm", columns="seed", values="whisper_loss")
    print(describe_hardware())
    print(table.assign(mean=table.mean(axis=1)).round(4))
    for metric in ("whisper_loss", "cer"):
        row = differences(errors, [("standard", "g2pk")], metric).iloc[0]
        print(f"standard - g2pk in {metric}: {row.difference:+.4f} ({row.low:+.4f} to {row.high:+.4f})")


if __name__ == "__main__":
    main()
