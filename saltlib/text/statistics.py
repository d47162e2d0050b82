"""Token balance metrics, and the exhaustive search over subsets of the paper's 16 tags."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from saltlib.errors import SaltError
from saltlib.text.hangul import PUNCTUATION
from saltlib.text.schemes import CODA_TAG, INITIAL_TAG, PALATAL_TAG, Scheme, to_scheme

PAPER_ALPHA = 2.5
ALL_TAGS_SCHEME = to_scheme("salt-vcp")  # its onset sets are disjoint, so a token has at most one tag
_POSITION_TAGS = {"initial": INITIAL_TAG, "palatal": PALATAL_TAG, "coda": CODA_TAG}
SEARCH_TAGS = [
    jamo + tag for field, tag in _POSITION_TAGS.items() for jamo in getattr(ALL_TAGS_SCHEME, field)
]
_PUNCTUATION_TOKENS = frozenset(PUNCTUATION)


def count_ngrams(utterances: Iterable[Sequence[str]], n: int = 1) -> Counter[tuple[str, ...]]:
    """Return the counts of n-grams within each utterance, after removing spaces and punctuation."""
    counts: Counter[tuple[str, ...]] = Counter()
    for tokens in utterances:
        phones = [token for token in tokens if token not in _PUNCTUATION_TOKENS]
        counts.update(zip(*(phones[start:] for start in range(n)), strict=False))
    return counts


def compute_gini(counts: Collection[int]) -> float:
    """Return the Gini coefficient: 0 for a uniform distribution, and near 1 if one token dominates."""
    size = len(counts)
    weighted_sum = sum((2 * rank - size - 1) * count for rank, count in enumerate(sorted(counts), 1))
    return weighted_sum / (size * _sum_counts(counts))


def compute_renyi_efficiency(counts: Collection[int], alpha: float = PAPER_ALPHA) -> float:
    """Return the Rényi entropy of order `alpha` divided by log V: 1 for a uniform distribution."""
    total = _sum_counts(counts)
    probabilities = [count / total for count in counts if count]
    if len(probabilities) == 1:
        return 1.0
    if alpha == 1:
        entropy = -sum(probability * math.log(probability) for probability in probabilities)
    else:
        entropy = math.log(sum(probability**alpha for probability in probabilities)) / (1 - alpha)
    return entropy / math.log(len(probabilities))


def _sum_counts(counts: Collection[int]) -> int:
    if not any(counts):
        raise SaltError("there are no Hangul tokens to count")
    return sum(counts)


@dataclass(frozen=True)
class TagSearchResult:
    """The vocabulary size and efficiency of each subset. Subset n has `SEARCH_TAGS[i]` if bit i is set."""

    vocabulary: np.ndarray
    efficiency: np.ndarray

    @property
    def best(self) -> int:
        """The index of the most efficient subset."""
        return int(self.efficiency.argmax())


def search_tags(counts: Mapping[str, int]) -> TagSearchResult:
    """Return the scores of every subset of `SEARCH_TAGS`, from the token `counts` of `ALL_TAGS_SCHEME`."""
    base_jamo = sorted({token[0] for token in [*counts, *SEARCH_TAGS]})
    subset_masks = np.arange(2 ** len(SEARCH_TAGS))[:, None] >> np.arange(len(SEARCH_TAGS)) & 1
    tagged = subset_masks * np.array([counts.get(tag, 0) for tag in SEARCH_TAGS], dtype=float)
    totals = np.array([sum(counts[token] for token in counts if token[0] == jamo) for jamo in base_jamo])
    tag_to_jamo = np.array([[tag[0] == jamo for jamo in base_jamo] for tag in SEARCH_TAGS], dtype=float)
    # The count of a tag that a subset omits stays with its base jamo.
    probabilities = np.hstack([totals - tagged @ tag_to_jamo, tagged]) / totals.sum()
    vocabulary_sizes = np.count_nonzero(probabilities, axis=1)
    entropy = np.log((probabilities**PAPER_ALPHA).sum(axis=1)) / (1 - PAPER_ALPHA)
    return TagSearchResult(vocabulary_sizes, entropy / np.log(vocabulary_sizes))


def get_subset_tags(subset_index: int) -> list[str]:
    """Return the tagged tokens of a subset."""
    return [tag for bit, tag in enumerate(SEARCH_TAGS) if subset_index >> bit & 1]


def build_subset_scheme(subset_index: int) -> Scheme:
    """Return the scheme that has the tagged tokens of a subset."""
    tokens = get_subset_tags(subset_index)
    return to_scheme(
        {field: [token[0] for token in tokens if token[1] == tag] for field, tag in _POSITION_TAGS.items()}
    )
