"""Writing labels as text."""

from service.core.kernels.compiler import ByteTable, Indices, OutBytes, as_index, kernel
from service.core.kernels.lanes import load_sixteen, store

WORD_BYTES = 16


@kernel
def join_words(choices: Indices, words: ByteTable, lengths: Indices, text: OutBytes) -> int:
    """Write the chosen words in a run, and return its length. A choice of -1 is the last word.

    Each word is copied with its padding to `WORD_BYTES`, so `text` needs that much to spare.
    """
    end = 0
    for i in range(len(choices)):
        word = choices[i] if choices[i] >= 0 else len(words) - 1
        store(text, end, load_sixteen(words, word * WORD_BYTES))
        end += lengths[as_index(word)]
    return end
