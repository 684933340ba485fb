"""The report on a workspace."""

from msgspec.structs import asdict

from annotation.review.quality import review_quality
from db.corpus.counts import count_list_sizes
from quorael_builder.api.corpus import status
from quorael_builder.reports import plots
from quorael_builder.reports.page import Page, Section
from quorael_builder.reports.scores import agreement_rows, draft_rows, reviewer_rows
from quorael_builder.workspace import Workspace, opened


def workspace_page(workspace: Workspace) -> Page:
    with opened(workspace) as stores:
        sizes = count_list_sizes(stores.corpus)
        quality = review_quality(stores)
    found = status(workspace)
    threads = max(1, found.threads)
    amounts = [
        (name.replace("_", " ").capitalize(), f"{count:,}")
        for name, count in asdict(found).items()
        if isinstance(count, int)
    ]
    amounts += [(f"Labels from {source}", f"{count:,}") for source, count in found.labels.items()]
    stages = {
        "Pre-linked": found.threads_prefilled,
        "Sent": found.threads_pushed,
        "Reviewed": found.threads_reviewed,
    }
    coverage = {
        "Threads with\ntopics' questions": found.threads_with_topic_questions / threads,
        "Answers with\na history": found.answers_with_history / max(1, found.answers),
    }
    progress = plots.share_bars(
        {name: count / threads for name, count in stages.items()}, "Threads"
    )
    sections = [
        Section(
            "Review progress", [("", "Count"), *amounts], progress, [f"Next: {found.next_step}"]
        ),
        Section("Coverage of auxiliary data", plot=plots.share_bars(coverage, "Share")),
    ]
    if sizes:
        sections.append(Section("Ambiguity", plot=plots.ambiguity_plot(sizes)))
    if quality.reviewers:
        sections.append(Section("Reviewers", reviewer_rows(quality), notes=quality.problems))
    if rows := draft_rows(quality):
        sections.append(Section("Drafts", rows))
    if rows := agreement_rows(quality):
        sections.append(
            Section("Agreement", rows, notes=[f"Open disagreements: {quality.disagreements}."])
        )
    return Page(f"Workspace: {workspace.path.resolve().name}", sections)
