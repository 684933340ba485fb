"""What the reviews show: agreement, each reviewer's work, and how good the pre-links were."""

from collections import defaultdict

from msgspec import Struct

from annotation.review.agreement import AgreementByPair, Unit, measure_by_pair
from db.common.records import DRAFT_SOURCES
from db.corpus.layout import Place
from db.corpus.stored_threads import Review, Revision, StoredThread, Task
from db.corpus.tasks import reviewed_thread_ids
from db.corpus.verdicts import NOT_A_MENTION, LabelResolver, Opinion
from db.corpus.with_kb import Stores

# About 600 words a minute: quicker than anyone reads with care.
FASTEST_CHARACTERS_PER_SECOND = 60


class Reviewer(Struct):
    """`too_quick` lists the threads accepted unchanged in less time than reading takes."""

    threads: int
    mentions: int
    seconds_per_mention: float | None
    share_changed: float | None
    too_quick: list[str]


class Prelinks(Struct):
    """Precision and recall are of spans; accuracy is of the links on the spans that were kept."""

    mentions: int
    precision: float | None
    recall: float | None
    accuracy: float | None


class Quality(Struct):
    """`prelinks` is of what the reviewers were shown, and `drafts` of each source's own labels."""

    prelinked: AgreementByPair
    blind: AgreementByPair
    disagreements: int
    reviewers: dict[str, Reviewer]
    prelinks: Prelinks
    problems: list[str]
    drafts: dict[str, Prelinks] = {}


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


class _DraftScore:
    def __init__(self) -> None:
        self.proposed = self.true = self.found = self.right = 0

    def add(self, drafted: Opinion, truth: Opinion) -> None:
        self.proposed += drafted != NOT_A_MENTION
        self.true += truth != NOT_A_MENTION
        if NOT_A_MENTION not in (drafted, truth):
            self.found += 1
            self.right += drafted == truth

    def result(self) -> Prelinks:
        return Prelinks(
            mentions=self.true,
            precision=_ratio(self.found, self.proposed),
            recall=_ratio(self.found, self.true),
            accuracy=_ratio(self.right, self.found),
        )


class _Survey:
    def __init__(self, stores: Stores) -> None:
        self.stores = stores
        self.units: dict[bool, list[Unit]] = {False: [], True: []}
        self.disagreements = 0
        self.shown = _DraftScore()
        self.drafts: dict[str, _DraftScore] = defaultdict(_DraftScore)
        self.work: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        self.threads: dict[str, set[str]] = defaultdict(set)
        self.too_quick: dict[str, set[str]] = defaultdict(set)
        self.problems: list[str] = []

    def add_thread(self, thread: StoredThread) -> None:
        resolver = self.stores.resolver(thread)
        revisions = thread.revisions
        final: dict[Place, Opinion | None] = {}
        for revision in revisions.values():
            resolution = resolver.resolve(revision, ["review"])
            final |= {(revision.id, *v.mention.span): v.opinion for v in resolution.verdicts}
            final |= {(revision.id, *mention.span): None for mention, _ in resolution.disputes}
            final |= {(revision.id, *mention.span): None for mention in resolution.undecided}
            self.disagreements += len(resolution.disputes)
        self._add_drafts(thread, resolver, final)
        for task in thread.tasks:
            self.problems += [each for review in task.standing_reviews for each in review.problems]
            if task.kind == "review" and task.standing_reviews:
                self._add_task(task, resolver, revisions, final)

    def _add_task(
        self,
        task: Task,
        resolver: LabelResolver,
        revisions: dict[str, Revision],
        final: dict[Place, Opinion | None],
    ) -> None:
        layout = task.layout
        segments = [each for each in layout.segments if each.open and each.revision in revisions]
        units = {
            (segment.revision, *mention.span): resolver.opinions(mention)
            for segment in segments
            for mention in revisions[segment.revision].mentions
            if segment.start <= mention.start and mention.end <= segment.end
        }
        proposed = {
            each.place: Opinion(each.state, each.entity and self.stores.current_title(each.entity))
            for each in layout.proposals
        }
        for unit in units.values():
            decided = {
                who: opinion for who, opinion in unit.items() if opinion.state != "undecided"
            }
            if len(decided) > 1:
                self.units[task.blind].append(decided)
        length = sum(segment.end - segment.start for segment in segments)
        for review in {review.reviewer: review for review in task.standing_reviews}.values():
            pairs = [
                (proposed.get(place, NOT_A_MENTION), unit[review.reviewer])
                for place, unit in units.items()
            ]
            self._add_review(
                task, review, [pair for pair in pairs if set(pair) != {NOT_A_MENTION}], length
            )
        for place in units:
            truth = final.get(place, NOT_A_MENTION)
            if truth and not task.blind:
                self.shown.add(proposed.get(place, NOT_A_MENTION), truth)

    def _add_review(
        self, task: Task, review: Review, pairs: list[tuple[Opinion, Opinion]], length: int
    ) -> None:
        work, changed = self.work[review.reviewer], sum(shown != given for shown, given in pairs)
        self.threads[review.reviewer].add(task.thread_id)
        work["mentions"] += len(pairs)
        if not task.blind:
            work["prelinked"] += len(pairs)
            work["changed"] += changed
        if review.seconds is not None:
            work["timed"] += len(pairs)
            work["seconds"] += review.seconds
            if not changed and review.seconds < length / FASTEST_CHARACTERS_PER_SECOND:
                self.too_quick[review.reviewer].add(task.thread_id)

    def _add_drafts(
        self, thread: StoredThread, resolver: LabelResolver, final: dict[Place, Opinion | None]
    ) -> None:
        mentions = [each for revision in thread.revisions.values() for each in revision.mentions]
        sources = {label.source for mention in mentions for label in mention.labels}
        for mention in filter(resolver.opinions, mentions):
            truth = final.get((mention.revision_id, *mention.span), NOT_A_MENTION)
            for source in sources.intersection(DRAFT_SOURCES):
                label = mention.label_from(source)
                drafted = (
                    resolver.opinion(label) if label and label.state != "hint" else NOT_A_MENTION
                )
                if truth:
                    self.drafts[source].add(drafted, truth)

    def result(self, *, named: bool) -> Quality:
        numbered = enumerate(sorted(self.work), 1)
        names = {address: address if named else f"Reviewer {n}" for n, address in numbered}
        return Quality(
            prelinked=measure_by_pair(self.units[False], names),
            blind=measure_by_pair(self.units[True], names),
            disagreements=self.disagreements,
            reviewers={
                names[name]: Reviewer(
                    threads=len(self.threads[name]),
                    mentions=int(work["mentions"]),
                    seconds_per_mention=_ratio(work["seconds"], work["timed"]),
                    share_changed=_ratio(work["changed"], work["prelinked"]),
                    too_quick=sorted(self.too_quick[name]),
                )
                for name, work in sorted(self.work.items())
            },
            prelinks=self.shown.result(),
            drafts={source: score.result() for source, score in sorted(self.drafts.items())},
            problems=self.problems,
        )


def review_quality(stores: Stores, *, named: bool = False) -> Quality:
    """Reviewers are numbered, unless they are to be `named` by their e-mail addresses."""
    survey, corpus = _Survey(stores), stores.corpus
    for threads in corpus.threads(reviewed_thread_ids(corpus)):
        for thread in threads:
            survey.add_thread(thread)
    return survey.result(named=named)
