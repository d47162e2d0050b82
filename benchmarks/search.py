"""Time scoring all 65,536 subsets of the paper's tags, against retokenizing the corpus for one.

python benchmarks/search.py [CORPUS]
"""

import sys

from common import PROJECT, describe_hardware, time_call

from saltlib.corpus.loading import open_corpus
from saltlib.text.statistics import build_subset_scheme, compute_renyi_efficiency
from saltlib.tokenization.corpus_text import CorpusText

corpus = open_corpus(sys.argv[1] if sys.argv[1:] else "kss", PROJECT)
text = CorpusText(corpus, {}, "standard")
print(describe_hardware())
_, seconds = time_call(lambda: (text.normalized_texts, text.pronunciations))
print(f"Pronouncing {len(corpus.utterances):,} sentences: {seconds:.2f} s")
search, seconds = time_call(lambda: text.search)
print(f"Counting once and scoring {len(search.efficiency):,} subsets: {seconds:.2f} s")
best = build_subset_scheme(search.best)
efficiency, seconds = time_call(lambda: compute_renyi_efficiency(text.count_scheme_ngrams(best).values()))
print(f"The best is {best.describe()}, at {search.efficiency.max():.4f}")
print(f"Tokenizing again for that one alone gives {efficiency:.4f} in {seconds:.2f} s")
