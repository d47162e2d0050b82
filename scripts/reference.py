"""Generate docs/reference.md from the code: the API, commands, settings, and what the notebooks call.

A setting's description is the comment on its line, or on the line above. Run it with `make reference`.
"""

import argparse
import ast
import dataclasses
import inspect
import re
import textwrap
import typing
from functools import cached_property
from importlib import import_module
from pathlib import Path

import nbformat
import yaml
from pydantic import BaseModel, TypeAdapter

import saltlib
from saltlib.cli import COMMANDS
from saltlib.companions.hifigan.settings import HifiGanSettings
from saltlib.companions.speech_tokens.settings import SpeechTokenSettings
from saltlib.companions.tacotron.settings import TacotronSettings
from saltlib.corpus.splits import SplitSettings
from saltlib.evaluation.asr.settings import ASRSettings
from saltlib.evaluation.metrics import MetricSettings
from saltlib.experiment.profile import ArmSettings, Profile
from saltlib.models.base_settings import BackboneBase
from saltlib.models.f5.settings import F5Settings
from saltlib.models.small.settings import SmallVoiceSettings
from saltlib.models.vocoders.settings import VocoderSettings
from saltlib.study.notebook import StudyContext
from saltlib.study.report import Report
from saltlib.text.scheme_rules import CLASSES, TO_COMPATIBILITY
from saltlib.training.settings import TrainingSettings

PROJECT = Path(__file__).parents[1]
GROUPS: dict[str, type[BaseModel]] = {
    "A profile": Profile,
    "An entry of `arms`": ArmSettings,
    "`split`": SplitSettings,
    "`training`": TrainingSettings,
    "`vocoder`": VocoderSettings,
    "`judge`": ASRSettings,
    "`metrics`": MetricSettings,
    "`backbone`: the small voice": SmallVoiceSettings,
    "`backbone`: F5-TTS": F5Settings,
    "`backbone`: Tacotron 2": TacotronSettings,
    "`backbone`: speech tokens": SpeechTokenSettings,
    "`backbone` in a vocoder's profile: HiFi-GAN": HifiGanSettings,
}
BOUNDS = {"minimum": "≥", "exclusiveMinimum": ">", "maximum": "≤", "exclusiveMaximum": "<"}
TYPES = {
    "array": "list",
    "integer": "integer",
    "string": "string",
    "boolean": "`true`, `false`",
    "object": "mapping",
}
INTRODUCTION = """# Reference

`make reference` generates this page from the code: the [Python API](#python-api), [commands](#commands),
[settings](#settings), [jamo classes](#jamo-classes) and [what the notebooks call](#what-the-notebooks-call).

## Python API

Every example follows `import saltlib`."""
SETTINGS_INTRODUCTION = """## Settings

[Profiles and runs](profiles.md) says how to give them. An invalid value is rejected before any work starts.
A setting marked † affects only synthesis, so changing it retrains nothing."""
# One doctest per public name. tests/test_manual.py runs those that need no ASR model.
EXAMPLES = {
    "run_profile": """
        >>> results = saltlib.run_profile("tiny", seeds=[0, 1], out="first-look")
        >>> sorted(set(results.test_metrics.seed))
        [0, 1]
    """,
    "load_results": """
        >>> from saltlib.stats.sentences import differences
        >>> sentences = saltlib.load_results("figures/real-1h").sentences
        >>> for is_model_written, rows in sentences.groupby(sentences.id.str.startswith("spare-")):
        ...     [cer] = differences(rows, [("salt-n", "phoneme")]).itertuples()
        ...     print(is_model_written, f"{cer.difference:.2%} [{cer.low:.2%}, {cer.high:.2%}]")
        False 0.05% [-0.66%, 0.75%]
        True -0.71% [-1.20%, -0.23%]
    """,
    "judge": """
        >>> result = saltlib.judge("metadata.csv", {"old": "wavs/old", "new": "wavs/new"})
        >>> list(result.rates.system)
        ['old', 'new']
    """,
    "speak": """
        >>> import soundfile
        >>> soundfile.write("hello.wav", saltlib.speak("안녕하세요."), 24_000)
    """,
    "cer": """
        >>> saltlib.cer(["사과 다섯 개"], ["사가 5개"])
        0.2
    """,
    "normalize": """
        >>> saltlib.normalize("3명")
        '세 명'
    """,
    "pronounce": """
        >>> saltlib.pronounce(["국물", "김밥"], lexicon={"김밥": "김빱"})
        ['궁물', '김빱']
    """,
    "ipa": """
        >>> saltlib.ipa("고기, 옷 안")
        'ko.ɡi o dan'
    """,
    "tokenize": """
        >>> saltlib.tokenize("안녕", "salt-n")
        ['ㅇ', 'ㅏ', 'ㄴᶜ', 'ㄴ', 'ㅕ', 'ㅇᶜ']
    """,
    "explain": """
        >>> [(change.before, change.after, change.article) for change in saltlib.explain("국물").changes]
        [('국물', '궁물', 18)]
    """,
    "Scheme": """
        >>> saltlib.tokenize("우리", saltlib.Scheme(rules=["ㄹ -> ɾ / vowel _ vowel"]))
        ['ㅇ', 'ㅜ', 'ɾ', 'ㅣ']
    """,
    "SaltError": """
        >>> try:
        ...     saltlib.tokenize("안녕", "no-such-scheme")
        ... except saltlib.SaltError:
        ...     print("rejected")
        rejected
    """,
}


def escape_cell(text: str) -> str:
    return " ".join(text.split()).replace("|", "\\|")


def format_table(header: list[str], rows: list[list[str]]) -> str:
    lines = [header, ["---"] * len(header), *([escape_cell(text) for text in row] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def read_field_comment(model: type, name: str) -> str:
    for owner in model.__mro__:
        if name in inspect.get_annotations(owner):
            line = rf"(?:^    # (.*)\n)?^    {name}: [^#\n]*(?:# (?!noqa)(.*))?"
            leading, trailing = re.search(line, inspect.getsource(owner), re.MULTILINE).groups()  # type: ignore
            return trailing or leading or ""
    return ""


def describe_schema(schema: dict[str, typing.Any]) -> str:
    options = schema.get("anyOf") or schema.get("oneOf")
    if options:
        return "; or ".join(
            dict.fromkeys(describe_schema(option) for option in options if option.get("type") != "null")
        )
    values = schema.get("enum") or ([schema["const"]] if "const" in schema else [])
    if values:
        return ", ".join(f"`{value}`" for value in values)
    type_name = schema.get("type", "object")
    bounds = [f"{sign} {schema[key]:,}" for key, sign in BOUNDS.items() if key in schema]
    if schema.get("exclusiveMaximum") == 2**63:
        return "64-bit integer"
    return f"{TYPES.get(type_name, type_name)} {', '.join(bounds)}".strip()


def format_settings(model: type[BaseModel]) -> str:
    rows = []
    for name, field in model.model_fields.items():
        default = field.get_default(call_default_factory=True)
        is_synthesis_only = issubclass(model, BackboneBase) and name in model._SYNTHESIS
        label = f"`{name}`{' †' if is_synthesis_only else ''}"
        if isinstance(default, BaseModel):
            rows.append([label, "see below", "mapping", read_field_comment(model, name)])
            continue
        default_text = "required" if field.is_required() else "none"
        if not field.is_required() and default not in (None, [], {}):
            default_text = f"`{yaml.safe_dump([default], default_flow_style=True, width=999).strip()[1:-1]}`"
        values = describe_schema(TypeAdapter(field.rebuild_annotation()).json_schema())
        rows.append([label, default_text, values, read_field_comment(model, name)])
    return format_table(["Setting", "Default", "Takes", "Meaning"], rows)


def collect_notebook_calls() -> dict[str, dict[str, typing.Any]]:
    """Return what the notebooks use of each module, and of the objects `study` and `report`."""
    owners: dict[str, typing.Any] = {"study": StudyContext, "report": Report}
    calls: dict[str, dict[str, typing.Any]] = {"study": {}, "report": {}}
    for path in sorted(PROJECT.glob("notebooks/*.ipynb")):
        cells = [cell.source for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
        nodes = list(ast.walk(ast.parse("\n".join(cells))))
        modules = {"saltlib": saltlib}
        for node in nodes:
            if isinstance(node, ast.ImportFrom) and str(node.module).startswith("saltlib"):
                for name in node.names:
                    member = getattr(__import__(str(node.module), fromlist=[name.name]), name.name)
                    if inspect.ismodule(member):
                        modules[name.asname or name.name] = member
                    else:
                        calls.setdefault(str(node.module), {})[name.name] = member
        for node in nodes:
            if isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                if node.value.id in modules:
                    owner = modules[node.value.id]
                    calls.setdefault(owner.__name__, {})[node.attr] = getattr(owner, node.attr)
                elif hasattr(owners.get(node.value.id), node.attr):
                    calls[node.value.id][node.attr] = getattr(owners[node.value.id], node.attr)
    calls["study"] |= {name: getattr(StudyContext, name) for name in ("run_metrics", "sweep")}
    calls.pop("saltlib", None)  # listed under the Python API
    return calls


def describe_member(name: str, member: typing.Any) -> list[str]:
    if isinstance(member, property | cached_property):
        return [f"`{name}`", inspect.getdoc(member) or ""]
    if not callable(member):
        return [f"`{name}`", f"A constant: `{textwrap.shorten(repr(member), 70, placeholder=' …')}`"]
    parameters = [
        str(parameter.replace(annotation=parameter.empty, default=parameter.empty))
        + ("" if parameter.default is parameter.empty else "=…")
        for parameter in inspect.signature(member).parameters.values()
        if parameter.name != "self"
    ]
    return [f"`{name}({', '.join(parameters)})`", inspect.getdoc(member) or ""]


def format_api_entry(name: str) -> str:
    """Return the signature, docstring and example of `saltlib.<name>`, and the fields of its result."""
    member = getattr(saltlib, name)
    lines = [name, textwrap.indent(inspect.getdoc(member) or "", "    ")]
    if inspect.isfunction(member):
        signature = inspect.signature(member)
        parameters = [value.replace(annotation=value.empty) for value in signature.parameters.values()]
        lines[0] += str(inspect.Signature(parameters))
        result_type = signature.return_annotation
        if dataclasses.is_dataclass(result_type):
            fields = [
                f"{field.name}: {read_field_comment(signature.return_annotation, field.name)}".rstrip(": ")
                for field in dataclasses.fields(result_type)
            ]
            lines += ["", "    Attributes of the result:", *(f"        {field}" for field in fields)]
    description = "\n".join(lines)
    return f"### `{name}`\n\n```text\n{description}\n```\n\n```python{textwrap.dedent(EXAMPLES[name])}```"


def format_command(name: str) -> str:
    """Return a command's description and its arguments. `--help` itself varies with the Python version."""
    module = import_module(f"saltlib.commands.{name}")
    parser = argparse.ArgumentParser(add_help=False)
    module.add_arguments(parser)
    lines = [f"### `saltlib {name}`", "", str(module.__doc__), ""]
    for action in parser._actions:
        value = "|".join(action.choices or []) or str(action.metavar or action.dest.upper())
        usage = f"{', '.join(action.option_strings)} {'' if action.nargs == 0 else value}".strip()
        lines.append(f"- `{usage}`: {action.help or ''}".rstrip(": "))
    return "\n".join(lines)


def format_jamo_classes() -> str:
    """Return the table of the classes that a scheme's rules can name, by syllable position."""
    positions = [CLASSES["onset"], CLASSES["vowel"], CLASSES["coda"]]
    rows = [
        [f"`{name}`"]
        + [
            " ".join(map(TO_COMPATIBILITY.__getitem__, sorted(jamo & position))) or "–"
            for position in positions
        ]
        for name, jamo in CLASSES.items()
    ]
    return format_table(["Class", "Onsets", "Vowels", "Codas"], rows)


def render_page() -> str:
    parts = [INTRODUCTION, *map(format_api_entry, EXAMPLES)]
    parts += ["## Commands", *map(format_command, COMMANDS), SETTINGS_INTRODUCTION]
    for title, model in GROUPS.items():
        parts += [f"### {title}", format_settings(model)]
    parts += ["## Jamo classes", "For [the rules of a scheme](schemes.md#rules).", format_jamo_classes()]
    parts += ["## What the notebooks call", "`open_study` returns `study`, and `report` is `study.report`."]
    calls = collect_notebook_calls()
    for owner in ["study", "report", *sorted(set(calls) - {"study", "report"})]:
        rows = [describe_member(name, member) for name, member in sorted(calls[owner].items())]
        parts += [f"### `{owner}`", format_table(["Name", "What it is"], rows)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    (PROJECT / "docs/reference.md").write_text(render_page(), "utf-8")
