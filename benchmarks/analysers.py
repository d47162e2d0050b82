"""Compare MeCab and Kiwi as the front end's analyzer. Needs `pip install kiwipiepy`.

    python benchmarks/analysers.py [DATA]

Both feed the same rules and lists. Kiwi leaves compounds whole, so it borrows their members from MeCab's
dictionary. Its optional dictionaries are off, which halves its startup time.
"""

import argparse
from pathlib import Path
from unittest import mock

from gold import (
    add_data_argument,
    is_correct,
    load_kss_sentences,
    measure_cpu_seconds,
    measure_startup_time,
    read_rows,
)
from kiwipiepy import Kiwi

from saltlib import pronounce
from saltlib.text.g2p import morphology
from saltlib.text.g2p.analyzer import analyze_morphemes

OPTIONS = {"num_workers": 1, "load_default_dict": False, "load_typo_dict": False, "load_multi_dict": False}
KIWI = Kiwi(**OPTIONS)


def analyze_with_kiwi(text):
    """Return morphemes as `analyze_morphemes` does. Those that share a syllable form one entry."""
    groups = []
    for token in KIWI.tokenize(text):
        part = (token.form, token.tag.partition("-")[0])
        if groups and token.start < groups[-1]["end"]:
            groups[-1]["end"] = max(groups[-1]["end"], token.end)
            groups[-1]["parts"].append(part)
        elif token.len:
            groups.append({"start": token.start, "end": token.end, "parts": [part]})
    return [
        morpheme
        for group in groups
        for morpheme in to_mecab_entries(text[group["start"] : group["end"]], group["parts"])
    ]


def to_mecab_entries(surface, parts):
    tag = parts[0][1]
    if len(parts) > 1 and surface >= "가" and " " not in surface:
        expression = "+".join(f"{form}/{part_tag}" for form, part_tag in parts)
        return [[surface, f"{tag},Inflect,{tag},*,{expression}"]]
    entries = analyze_morphemes(surface) if tag.startswith("NN") else []
    if len(entries) == 1 and ",Compound," in entries[0][1]:
        return entries
    return [[word, f"{tag},*,*,*,*"] for word in surface.split()]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_argument(parser)
    data = parser.parse_args().data
    running = read_rows(data / "pronunciation/running_text_faults.tsv")
    running += read_rows(Path(__file__).with_name("running_text.tsv"))
    gold_sets = {
        name: read_rows(data / "pronunciation" / f"{name}.tsv") for name in ("standard", "wiktionary")
    }
    gold_sets["running text"] = [row for row in running if row[1] == "pronounce"]
    sentences = load_kss_sentences(data)
    pronunciations = {}
    startup_programs = {
        "MeCab": "from saltlib.text.g2p.analyzer import analyze_morphemes; analyze_morphemes('왔어요')",
        "Kiwi": f"import saltlib, kiwipiepy; kiwipiepy.Kiwi(**{OPTIONS}).tokenize('왔어요')",
    }
    for name, analyzer in {"MeCab": analyze_morphemes, "Kiwi": analyze_with_kiwi}.items():
        with mock.patch.object(morphology, "analyze_morphemes", analyzer):
            for title, rows in gold_sets.items():
                correct_count = sum(is_correct(pronounce(row[-2]), row[-1]) for row in rows)
                print(f"{name}, {title}: {correct_count} of {len(rows)}, {correct_count / len(rows):.2%}")
            pronunciations[name] = list(map(pronounce, sentences))
            throughput = len(sentences) / measure_cpu_seconds(pronounce, sentences)
            print(f"{name}: {throughput:,.0f} sentences/s pronounced")
        print(f"{name} starts in {measure_startup_time(startup_programs[name])}")
    print(
        f"They differ on {sum(map(str.__ne__, *pronunciations.values()))} of {len(sentences):,} KSS sentences"
    )


if __name__ == "__main__":
    main()
