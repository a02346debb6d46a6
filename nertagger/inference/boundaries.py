"""Forbidding entities that begin or end inside a word, for a model that reads characters."""

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.chain.decoder import Decoder
from nertagger.chain.posterior import Booleans
from nertagger.inference.chunks import Texts
from nertagger.text.seams import seams
from nertagger.text.split import Split


def keep_words_whole(
    emissions: np.ndarray, split: Split, texts: Texts, spec: ModelSpec, decoder: Decoder
) -> None:
    """Make impossible every path that has an entity's edge at one of the unbroken seams."""
    bound = _bound(split, texts, spec.tokenizer.unbroken)
    if not bound.any():
        return
    roles, tokens = np.array([tag.role for tag in spec.tagset.tags]), np.flatnonzero(bound)
    emissions[np.ix_(tokens, np.isin(roles, ["B", "S"]))] = -np.inf
    emissions[np.ix_(tokens - 1, np.isin(roles, ["E", "S"]))] = -np.inf
    if spec.config.scheme == "iobes" and spec.config.constraints and spec.config.chained:
        return

    # In any other chain, O or another type can follow I. So each word is held to its likeliest.
    kinds, words = spec.tagset.kinds, (~bound).cumsum() - 1
    marginals = decoder.marginals(emissions, split.lengths)
    by_kind = np.add.reduceat(marginals, np.unique(kinds, return_index=True)[1], 1)
    likeliest = np.add.reduceat(by_kind, np.flatnonzero(~bound)).argmax(1)
    in_word = bound | np.append(bound[1:], False)
    emissions[in_word[:, None] & (kinds != likeliest[words, None])] = -np.inf


def _bound(split: Split, texts: Texts, kinds: tuple[str, ...]) -> Booleans:
    """[token]: whether such a seam lies between it and the token before."""
    starts, ends, lengths = split.starts, split.ends, split.lengths
    firsts, lasts = lengths.cumsum() - lengths, lengths.cumsum() - 1
    # The characters of a given word touch each other. Given characters touch their neighbours.
    raw = np.array([isinstance(texts.contents[owner], str) for owner in split.owners.tolist()])
    in_characters = raw | (ends[lasts] - starts[firsts] == lengths)
    previous = np.where(in_characters.repeat(lengths), np.roll(ends, 1), np.roll(starts, 1))
    touching = starts == previous
    touching[firsts] = False
    return touching & seams("".join([token[:1] or " " for token in split.tokens]), kinds)[:-1]
