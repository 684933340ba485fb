"""Export, convert and check datasets."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec import Struct

from db.common.errors import BadInputError, MissingStepError
from db.common.progress import track
from db.common.records import SPLITS, Entity, Thread, mention_id
from db.common.spreadsheets import write_table
from db.datasets.checks import Fault, check_dataset
from db.datasets.formats.registry import FORMATS, NATIVE, format_name, read_format
from db.datasets.publishing import CREDITS_FILE, Destination
from db.datasets.spool import Spool, StreamedDataset
from db.datasets.tally import Tally
from linker.model.assembly import plain_line
from linker.model.filling import fill_in
from linker.pipeline import lacks_candidates
from quorael_builder.api.options import line_options, optional_kb
from quorael_builder.extras import needs
from quorael_builder.settings import overridden
from quorael_builder.workspace import Location, Workspace, caps_of, opened

if TYPE_CHECKING:
    from db.corpus.export import Export
    from db.corpus.with_kb import Stores

logger = logging.getLogger(__name__)

# As much of each text as the paper's 64 tokens hold.
_APPENDED_WORDS = 48


class Written(Struct, kw_only=True):
    """`notes` counts what was held back, guessed or filled in; `lost` what the format lacks."""

    path: str
    format: str
    threads: int
    answers: int
    mentions: int
    topics: int
    splits: dict[str, int]
    notes: dict[str, int]
    lost: dict[str, int]


def _selected_texts(dataset: StreamedDataset) -> dict[str, str]:
    from linker.inputs.examples import make_examples
    from linker.inputs.selection import select_texts
    from linker.settings import PRESETS

    return {
        mention_id(example.thread, example.post, example.mention): " ".join(
            word
            for texts in select_texts(example, PRESETS["paper"]).values()
            for text in texts
            for word in text.split()[:_APPENDED_WORDS]
        )
        for example in make_examples(dataset.threads, dataset.entities)
    }


def _drop_extra_columns(entities: Iterable[Entity]) -> None:
    """They may hold prices or suppliers, which nobody meant to publish."""
    for entity in entities:
        entity.extra = {}


def _destination(
    out: Location, form: str, *, with_aux: bool, source: Path | None = None
) -> Destination:
    if with_aux and not (form in FORMATS and FORMATS[form].takes_aux):
        takers = ", ".join(name for name, each in FORMATS.items() if each.takes_aux)
        raise BadInputError(
            f"--with-aux is for other linkers' inputs: {takers}. Leave it out for {form}."
        )
    return Destination(Path(out), form, source)


def _write(
    dataset: StreamedDataset,
    where: Destination,
    notes: dict[str, int],
    companions: Mapping[str, Callable[[Path], None]],
    *,
    with_aux: bool,
) -> Written:
    tally = Tally(dataset.threads)
    lost = where.write(dataset, tally, _selected_texts(dataset) if with_aux else {}, companions)
    splits = {str(name): tally.splits[name] for name in SPLITS}
    return Written(
        path=str(where.out), format=where.form, splits=splits, notes=notes, lost=lost, **tally.size
    )


def _shortened(workspace: Workspace, stores: "Stores", labels: Sequence[str]) -> Iterator[Thread]:
    from db.corpus.sampling import linked_threads
    from db.corpus.splitting import assign_splits
    from linker.training.shortening.rewriting import shortened_threads

    if len(set(labels)) > 1:
        raise BadInputError(
            "`shortened` rewrites the posts, so it cannot share a dataset with other labels. "
            "Export it alone, and give `qbuild train` both datasets."
        )
    if stores.kb is None:
        raise MissingStepError("`shortened` needs a knowledge base. Run `qbuild kb build` first.")
    assign_splits(stores.corpus, ids := stores.corpus.thread_ids())
    threads = Spool(linked_threads(stores, track(ids, "Reading threads"), caps_of(workspace)))
    return shortened_threads(lambda: threads, stores.kb)


def make_export(
    workspace: Workspace, stores: "Stores", labels: Sequence[str], *, real_ids: bool = False
) -> "Export":
    """The candidates come from the knowledge base alone, and know nothing of the reviews."""
    from db.corpus.export import Exporter

    retrieve = plain_line(stores.kb, line_options(workspace)).add_candidates
    exporter = Exporter(stores, set(labels), retrieve, caps=caps_of(workspace), real_ids=real_ids)
    return exporter.run(_shortened(workspace, stores, labels) if "shortened" in labels else None)


@needs("store")
def export(
    workspace: Workspace,
    out: Location,
    *,
    labels: Sequence[str] | str = (),
    format: str | None = None,
    with_aux: bool = False,
    real_ids: bool | None = None,
    extra_columns: bool = False,
) -> Written:
    """Write the mentions that have a label from one of the sources in `labels`, with a card."""
    from db.corpus.counts import count_labels
    from db.corpus.export import Credit
    from db.corpus.state import EXPORTS, note_path
    from quorael_builder.card_facts import card_facts

    given = overridden(workspace.settings.export, labels=labels, format=format, real_ids=real_ids)
    where = _destination(out, format_name(given.format), with_aux=with_aux)
    with opened(workspace, write=True) as stores:
        made = make_export(workspace, stores, given.labels, real_ids=given.real_ids)
        if not made.dataset.threads and "shortened" in given.labels:
            raise MissingStepError(
                "No post has a full name for which the knowledge base has a shorter, ambiguous "
                "one. Crawl more threads, or build a larger knowledge base."
            )
        if not made.dataset.threads:
            others = ",".join(count_labels(stores.corpus))
            instead = f", or export what there is: --labels {others}" if others else ""
            raise MissingStepError(
                f"No mention has a label from {', '.join(given.labels)}. "
                f"Review some threads and run `qbuild review pull`{instead}."
            )
        made.dataset.about |= card_facts(workspace, stores, given.labels)
        note_path(stores.corpus, EXPORTS, Path(out))
    if lacks_candidates(made.dataset.threads):
        logger.warning(
            "No mention has candidates, so no linker can learn from this. "
            "Run `qbuild kb build` and export again."
        )
    if not extra_columns:
        _drop_extra_columns(made.dataset.entities.values())
    credits = {CREDITS_FILE: partial(write_table, columns=Credit._fields, rows=made.credits)}
    return _write(made.dataset, where, dict(made.held_back), credits, with_aux=with_aux)


@needs()
def convert(
    source: Location,
    out: Location,
    *,
    format: str = NATIVE,
    source_format: str | None = None,
    kb: Location | None = None,
    with_aux: bool = False,
    extra_columns: bool = False,
) -> Written:
    """Convert between dataset formats. `kb` fills in descriptions, ids and missing candidates."""
    where = _destination(out, format_name(format), with_aux=with_aux, source=Path(source))
    dataset, reading = read_format(Path(source), source_format and format_name(source_format))
    notes = dict(reading.guessed + reading.left_out)
    had_extra = {title for title, entity in dataset.entities.items() if entity.extra}
    with optional_kb(None, kb) as base:
        filled = fill_in(dataset, base, plain_line(base)) if base else {}
    if not extra_columns:
        _drop_extra_columns(e for e in dataset.entities.values() if e.title not in had_extra)
    notes |= {f"{what} filled in": count for what, count in filled.items()}
    if not kb and not any(entity.description for entity in dataset.entities.values()):
        logger.warning(
            "%s has no descriptions, which a linker needs. Add --kb KB.db to fill them in.", source
        )
    return _write(dataset, where, notes, {}, with_aux=with_aux)


def check(dataset: Location) -> list[Fault]:
    """Find bad offsets, overlaps, leaks between splits and missing descriptions."""
    return check_dataset(Path(dataset))
