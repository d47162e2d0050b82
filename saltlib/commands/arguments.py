"""Command-line arguments shared by several commands."""

import argparse
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

from saltlib.errors import SaltError
from saltlib.text.pronunciation import DEFAULT_ENGINE, ENGINES

if TYPE_CHECKING:
    from saltlib.corpus.utterance import Corpus
    from saltlib.text.schemes import SchemeLike
    from saltlib.tokenization.corpus_text import CorpusText

CORPUS_HELP = "a corpus directory, a transcript, a plain text file, kss, emotiontts or hf:OWNER/NAME"
SCHEME_HELP = "a name, rules with ; between them, or a scheme.json that `saltlib tokenize` wrote"


def add_profile_arguments(parser: argparse.ArgumentParser, directory: str) -> None:
    """Add `profile`, which names a file in `directory`, with `--set` and `--out`."""
    parser.add_argument("profile", help=f"a name in {directory}, or a YAML file")
    add_set_argument(parser, "training.steps=500")
    parser.add_argument("--out", type=Path, metavar="DIR", help="the parent of runs/ and figures/")


def add_set_argument(parser: argparse.ArgumentParser, example: str) -> None:
    """Add `--set`, with `example` in its help."""
    description = f"override a setting, as in {example}"
    parser.add_argument(
        "--set", action="extend", nargs="+", default=[], metavar="KEY=VALUE", help=description
    )


def add_front_end_arguments(parser: argparse.ArgumentParser) -> None:
    """Add `--g2p` and `--lexicon`."""
    parser.add_argument("--g2p", choices=ENGINES, help=f"by default {DEFAULT_ENGINE}")
    add_lexicon_argument(parser)


def add_lexicon_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--lexicon`."""
    parser.add_argument("--lexicon", type=Path, metavar="FILE", help="a table of custom pronunciations")


def parse_overrides(arguments: argparse.Namespace) -> dict[str, Any]:
    """Return the settings given by `--set` and `--out`, with paths resolved from the working directory."""
    from saltlib.files import parse_yaml

    overrides: dict[str, Any] = {}
    out_assignments = [f"out={arguments.out}"] if getattr(arguments, "out", None) else []
    for assignment in [*arguments.set, *out_assignments]:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise SaltError(f"--set takes KEY=VALUE, not {assignment!r}")
        if key == "corpus" and re.fullmatch(r"\[.*\]", value) and not Path(value).exists():
            overrides[key] = [_resolve_corpus(str(source)) for source in parse_yaml(value, "--set corpus")]
        elif key == "corpus":
            overrides[key] = _resolve_corpus(value)
        elif key == "speaker":  # YAML would parse 003 as the integer 3
            overrides[key] = value
        elif key in ("out", "metrics.ratings") or (key == "lexicon" and not value.startswith("{")):
            overrides[key] = str(Path(value).expanduser().resolve())
        else:
            overrides[key] = parse_yaml(value, f"--set {key}")
    return overrides


def _resolve_corpus(source: str) -> str:
    from saltlib.corpus.practice import PRACTICE_CORPUS_PATTERN

    name_pattern = rf"(kss|download|emotiontts)(:written)?|{PRACTICE_CORPUS_PATTERN.pattern}|hf:.+"
    return source if re.fullmatch(name_pattern, source) else str(Path(source).expanduser().resolve())


def require_suffix(output_path: Path, suffix: str) -> None:
    """Raise `SaltError` unless `output_path` ends in `suffix`, which also protects a mistyped input path."""
    if output_path.suffix.lower() != suffix:
        file_type = suffix[1:].upper()
        raise SaltError(
            f"the output is a {file_type} file, so its name should end in {suffix}: {output_path}"
        )


def load_text_corpus(
    source: str, lexicon: dict[str, str] | None = None, cache: Path | None = None
) -> "Corpus":
    """Return the corpus `source` with its text validated, and print each excluded row to stderr."""
    from saltlib.corpus.formats.entries import AUDIO_WITHOUT_TEXT
    from saltlib.corpus.loading import open_corpus, read_corpus
    from saltlib.corpus.practice import PRACTICE_CORPUS_PATTERN, build_practice_corpus
    from saltlib.corpus.utterance import IssueAction
    from saltlib.corpus.validation import validate_text

    if Path(source).exists():
        corpus = read_corpus(Path(source), cache)
    elif PRACTICE_CORPUS_PATTERN.fullmatch(source):
        corpus = build_practice_corpus(source)
    else:
        corpus = open_corpus(source, Path(), cache)
    corpus = validate_text(corpus, lexicon)
    exclusions = [issue for issue in corpus.issues if issue.action is IssueAction.EXCLUDED]
    # Unlisted audio files are not rows, so the summary only counts them.
    exclusions = [issue for issue in exclusions if issue.kind != AUDIO_WITHOUT_TEXT]
    print(corpus.describe(measure=False), *exclusions, sep="\n", file=sys.stderr)
    return corpus


def resolve_schemes(
    arguments: argparse.Namespace, scheme_specs: list[str]
) -> "tuple[dict[str, SchemeLike], str, dict[str, str]]":
    """Return the schemes keyed by spec, the G2P engine and the lexicon.

    A scheme.json supplies the engine and the lexicon unless `--g2p` or `--lexicon` is given. So does
    `--profile`, whose arms are specs too, and the default ones.
    """
    from saltlib.text.g2p.lexicon import read_lexicon
    from saltlib.text.tokenizer import validate_scheme

    schemes: dict[str, SchemeLike] = {}
    g2p = arguments.g2p
    lexicon = read_lexicon(arguments.lexicon) if arguments.lexicon else None
    arms = {}
    if getattr(arguments, "profile", None):
        from saltlib.experiment.profile import load_profile

        profile = load_profile(arguments.profile)
        arms = {arm.name: arm for arm in profile.arms}
        scheme_specs = scheme_specs or list(arms)
        engines = {(spec in arms and arms[spec].g2p) or profile.g2p for spec in scheme_specs}
        if not g2p and len(engines) > 1:
            raise SaltError(f"the arms use g2p={' and '.join(sorted(engines))}; choose one with --g2p")
        g2p = g2p or engines.pop()
        lexicon = profile.lexicon if lexicon is None else lexicon
    for spec in scheme_specs:
        if spec in arms:
            schemes[spec] = arms[spec].scheme
        elif spec.lower().endswith(".json"):
            from saltlib.tokenization.export import read_exported_scheme

            schemes[spec], exported_g2p, exported_lexicon = read_exported_scheme(Path(spec))
            g2p = g2p or exported_g2p
            lexicon = exported_lexicon if lexicon is None else lexicon
        else:
            validate_scheme(spec)
            schemes[spec] = spec
    return schemes, g2p or DEFAULT_ENGINE, lexicon or {}


def load_corpus_text(
    arguments: argparse.Namespace, scheme_specs: list[str], audio_cache: Path | None = None
) -> "CorpusText":
    """Return `arguments.corpus` under the given schemes, with the whole corpus as their training text.

    With `audio_cache`, the recordings are validated, and embedded audio is extracted into that directory.
    """
    from saltlib.corpus.utterance import IssueAction
    from saltlib.corpus.validation import validate_corpus
    from saltlib.tokenization.corpus_text import CorpusText, is_acoustic_scheme

    schemes, g2p, lexicon = resolve_schemes(arguments, scheme_specs)
    corpus = load_text_corpus(arguments.corpus, lexicon, audio_cache)
    if audio_cache or any(map(is_acoustic_scheme, schemes.values())):
        text_issues = set(corpus.issues)
        with TemporaryDirectory() as cache_directory:
            corpus = validate_corpus(corpus, Path(cache_directory), lexicon)
        for issue in corpus.issues:
            if issue not in text_issues and issue.action is not IssueAction.KEPT:
                print(issue, file=sys.stderr)
    return CorpusText(corpus, schemes, g2p, lexicon)
