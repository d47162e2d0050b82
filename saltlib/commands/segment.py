"""Cut a long recording into a corpus of sentences, with a script or with machine transcripts."""

import argparse
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("audio", type=Path, metavar="AUDIO", help="a recording of up to three hours")
    parser.add_argument("--script", type=Path, metavar="FILE", help="its text: plain, SRT or TextGrid")
    parser.add_argument("-o", "--out", type=Path, metavar="DIR", required=True, help="the output directory")
    parser.add_argument("--model", default="small", help="the Whisper model; by default, small")


def run(arguments: argparse.Namespace) -> None:
    from saltlib.evaluation.asr.settings import ASRSettings
    from saltlib.evaluation.evaluate import EvaluationSettings
    from saltlib.evaluation.segmentation import segment_recording
    from saltlib.paths import project_root

    settings = EvaluationSettings(ASRSettings.from_dict({"model": arguments.model}))
    cache = project_root() / "runs" / ".corpora"
    metadata, excluded = segment_recording(arguments.audio, arguments.script, arguments.out, settings, cache)
    minutes = (metadata["end"].astype(float) - metadata["start"].astype(float)).sum() / 60
    print(f"Wrote {len(metadata):,} clips ({minutes:.1f} min), listed in {arguments.out / 'metadata.csv'}.")
    if not arguments.script:
        print("The texts are machine transcripts; correct them in that file before training.")
    if len(excluded):
        counts = "; ".join(
            f"{reason}: {count:,}" for reason, count in excluded["reason"].value_counts().items()
        )
        print(f"Excluded, and listed in {arguments.out / 'excluded.csv'}: {counts}.")
