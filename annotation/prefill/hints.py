"""Mark a few likely missed mentions, which the screen shows in grey."""

from db.common.characters import plain
from db.common.names import name_key
from db.common.records import Mention, Thread
from db.kb.store import KnowledgeBase
from linker.detectors import LineOptions, NoDetector
from linker.detectors.dictionary import DictionaryDetector
from linker.pipeline import Detector, Finder
from linker.spans import ScoredSpan, longest_first, searchable, word_runs, word_spans

# A hint costs a glance, so a post gets only a few.
MAX_HINTS_PER_POST = 3
# A phrase that is a link this much less often than the dictionary asks for is still worth a hint.
_HINT_FACTOR = 0.4


def make_hinter(
    detector: Detector, kb: KnowledgeBase | None, options: LineOptions
) -> Detector | None:
    if kb is None or isinstance(detector, NoDetector):
        return None
    if isinstance(detector, DictionaryDetector):
        return detector.weakened(_HINT_FACTOR)
    return DictionaryDetector(kb, options)


def add_hints(thread: Thread, hinter: Detector, finder: Finder, language: str) -> None:
    """Add hints as mentions. The thread's names come first. `finder` has a say, as in its own."""
    texts, names = list(map(searchable, thread.posts)), set(map(plain, thread.names()))
    openings = {key[:size] for key in map(name_key, names) for size in range(len(key) + 1)}
    for post, text, hinted in zip(thread.posts, texts, hinter.find(texts), strict=True):
        runs = word_runs(text, word_spans(text), openings.__contains__, language=language)
        repeats = [run.span for run in runs if plain(text[slice(*run.span)]) in names]
        likely = finder.refine(text, [ScoredSpan(*span) for span in repeats] + hinted)
        taken = [mention.span for mention in post.mentions]
        free = longest_first([(start, end) for start, end, _ in likely], taken)
        for span in sorted(free, key=lambda span: span not in repeats)[:MAX_HINTS_PER_POST]:
            post.mentions.append(Mention(*span))
        post.mentions.sort(key=lambda mention: mention.span)
