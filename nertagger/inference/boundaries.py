"""Where no entity can be: on an emoji, or with an edge inside a word of a model of characters."""

from collections.abc import Sequence

import numpy as np

from nertagger.bundle.spec import ModelSpec
from nertagger.chain.decoder import Decoder
from nertagger.chain.posterior import Booleans
from nertagger.inference.chunks import Texts
from nertagger.text.characters import EMOJI, Classifier, code_points
from nertagger.text.seams import seams
from nertagger.text.spacing import unmarked
from nertagger.text.split import Split

_OTHER, _EMOJI = 1, 2
_classes = Classifier(lambda character: _EMOJI if EMOJI.match(character) else _OTHER)


def leave_out_emoji(emissions: np.ndarray, tokens: Sequence[str]) -> None:
    """Make every tag but O impossible for the tokens that hold an emoji."""
    joined = "".join(tokens)
    if joined.isascii() or not len(offsets := np.flatnonzero(_classes(joined) == _EMOJI)):
        return
    token_ends = np.fromiter(map(len, tokens), np.int64).cumsum()
    emissions[token_ends.searchsorted(offsets, "right"), 1:] = -np.inf


def keep_words_whole(
    emissions: np.ndarray, split: Split, texts: Texts, spec: ModelSpec, decoder: Decoder
) -> None:
    """Make impossible every path that has an entity's edge at one of the unbroken seams."""
    bound = _bound(split, texts, spec.tokenizer.forbidden_boundaries)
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
    # Each token's first character, after a space if it touches none: `3. 5` has no decimal point.
    positions = np.arange(len(starts)) + (~touching).cumsum()
    codes = np.full(positions[-1] + 1, ord(" "), np.uint32)
    codes[positions] = code_points("".join([token[:1] or " " for token in unmarked(split.tokens)]))
    return seams(codes.tobytes().decode("utf-32-le", "surrogatepass"), kinds)[positions]
