"""Ask again about what reviewers left undecided, with candidates for any words that they typed."""

from collections.abc import Iterator

from annotation.review.second_looks import asked_places, second_look_tasks
from db.corpus.layout import Proposal
from db.corpus.stored_threads import StoredThread
from db.corpus.tasks import store_tasks, unsettled_thread_ids
from db.corpus.verdicts import LabelResolver
from db.corpus.with_kb import Stores
from linker.model.assembly import plain_line
from linker.retrievers.search import Search


def _awaits_a_reviewer(thread: StoredThread) -> bool:
    return any(0 < len(task.standing_reviews) < task.reviewers for task in thread.tasks)


def _questions(
    thread: StoredThread, resolver: LabelResolver, search: Search | None
) -> Iterator[Proposal]:
    asked = asked_places(thread)
    for revision in thread.revisions.values():
        for mention in resolver.resolve(revision, ["review"]).undecided:
            question = Proposal(revision.id, *mention.span, "undecided", confidence=0.0)
            question.typed = next((old.typed for old in mention.labels[::-1] if old.typed), None)
            if search and (question.typed or not mention.candidates):
                words = question.typed or revision.text[mention.start : mention.end]
                question.offers = [entity.title for entity in search.find(words)]
            if question.place not in asked:
                yield question


def queue_follow_ups(stores: Stores) -> None:
    corpus, tasks = stores.corpus, []
    search = Search(stores.kb, plain_line(stores.kb).look_up) if stores.kb else None
    for thread in corpus.threads(unsettled_thread_ids(corpus)):
        if not _awaits_a_reviewer(thread):
            questions = _questions(thread, resolver := stores.resolver(thread), search)
            tasks += second_look_tasks(thread, resolver, "follow-up", questions)
    store_tasks(corpus, tasks)
