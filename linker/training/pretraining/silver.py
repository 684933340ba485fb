"""Make silver labels: mark the spans of raw text that the knowledge base is sure of."""

from collections.abc import Iterator, Sequence

from db.kb.store import KnowledgeBase
from db.records import Mention, Post, Span
from db.text.names import FUNCTION_WORDS
from linker.candidates.by_name import KnownNames
from linker.detection.dictionary import DictionaryDetector
from linker.pipeline import Pipeline
from linker.settings import PipelineOptions
from linker.text.spans import longest_first, opens_sentence, searchable, tidy, word_spans

SURE_LINK_PROBABILITY, POSSIBLE_LINK_PROBABILITY = 0.2, 0.02
SURE_PRIOR = 0.8


def capitalised_runs(text: str) -> Iterator[Span]:
    """Yield the runs of capitalised words, but not a lone word that opens a sentence."""
    runs: list[list[Span]] = []
    for start, end in word_spans(text):
        if (
            text[start].isupper()
            and text[start:end].lower().partition("'")[0] not in FUNCTION_WORDS
        ):
            if runs and text[runs[-1][-1][1] : start] in (" ", "-"):
                runs[-1].append((start, end))
            else:
                runs.append([(start, end)])
    for run in runs:
        if len(run) > 1 or not opens_sentence(text, run[0][0]):
            yield from filter(None, [tidy(text, (run[0][0], run[-1][1]))])


class SilverLabeller:
    def __init__(self, kb: KnowledgeBase, texts: Sequence[str]) -> None:
        self.sure, self.possible = (
            DictionaryDetector(
                kb, PipelineOptions(min_link_probability=probability, corpus_texts=lambda: texts)
            )
            for probability in (SURE_LINK_PROBABILITY, POSSIBLE_LINK_PROBABILITY)
        )
        self.names = KnownNames(kb)

    def label(self, posts: Sequence[Post]) -> None:
        """Make the posts complete. What may or may not be a mention goes to their `neighbours`."""
        texts = list(map(searchable, posts))
        detected = zip(posts, texts, self.sure.find(texts), self.possible.find(texts), strict=True)
        for post, text, sure, possible in detected:
            runs = list(capitalised_runs(text))
            given = [mention.span for mention in post.mentions]
            # A known name inside a longer run of capitals is a fragment of another name.
            whole = set(longest_first([*runs, *(span[:2] for span in sure)], given))
            for start, end, _ in sure:
                best = self.names.look_up(text[start:end])[:1] if (start, end) in whole else []
                if best and best[0].prior >= SURE_PRIOR:
                    post.mentions.append(Mention(start, end, best[0].entity))
            post.mentions.sort(key=lambda mention: mention.span)
            undecided = [*runs, *(span[:2] for span in (*sure, *possible))]
            taken = [mention.span for mention in post.mentions]
            post.neighbours = [Mention(*span) for span in longest_first(undecided, taken)]
            post.complete = True


def mark_spans(pipeline: Pipeline, posts: Sequence[Post]) -> None:
    """Make the posts complete with what the pipeline finds. The new mentions get no entity."""
    pipeline.find_spans(posts)
    for post in posts:
        post.complete = True
