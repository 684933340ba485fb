"""Export, convert and check datasets."""

import logging
import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from db.common.files import Location
from db.common.locks import watching
from db.common.spreadsheets import write_table
from db.datasets.card import CREDITS_FILE
from db.datasets.checks import Fault, check_dataset
from db.datasets.formats.registry import NATIVE, format_name, read_format
from db.datasets.publishing import Destination
from db.kb.references import References
from linker.model.assembly import plain_line
from linker.model.filling import fill_in
from linker.pipeline import lacks_candidates
from quorael_builder.choices import optional_kb
from quorael_builder.extras import needs
from quorael_builder.settings import overridden
from quorael_builder.workspace import Workspace, opened
from quorael_builder.writing import Written, drop_extra_columns, write

logger = logging.getLogger(__name__)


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
    from db.corpus.export import Credit
    from db.corpus.state import EXPORTS, note_path
    from quorael_builder.exporting import card_facts, make_export, require_threads

    given = overridden(workspace.settings.export, labels=labels, format=format, real_ids=real_ids)
    where = Destination(Path(out), format_name(given.format), with_aux=with_aux)
    with opened(workspace, write=True, alone=True) as stores, watching(workspace.kb_path):
        made = make_export(workspace, stores, given.labels, real_ids=given.real_ids)
        require_threads(made, stores, given.labels)
        made.dataset.about |= card_facts(workspace, stores, given.labels)
        note_path(stores.corpus, EXPORTS, Path(out))
        if lacks_candidates(made.dataset.threads):
            logger.warning(
                "No mention has candidates, so no linker can learn from this. "
                "Run `qbuild kb build` and export again."
            )
        if not extra_columns:
            drop_extra_columns(made.dataset.entities.values())
        credits = {CREDITS_FILE: partial(write_table, columns=Credit._fields, rows=made.credits)}
        return write(made.dataset, where, dict(made.held_back), credits)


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
    where = Destination(Path(out), format_name(format), Path(source), with_aux=with_aux)
    with optional_kb(None, kb) as base:
        find = References(base).find if base else None
        dataset, reading = read_format(Path(source), source_format, find)
        had_extra = {title for title, entity in dataset.entities.items() if entity.extra}
        filled = fill_in(dataset, base, plain_line(base)) if base else {}
    if not extra_columns:
        drop_extra_columns(e for e in dataset.entities.values() if e.title not in had_extra)
    notes = dict(reading.guessed + reading.left_out)
    notes |= {f"{what} filled in": count for what, count in filled.items()}
    if not kb and not any(entity.description for entity in dataset.entities.values()):
        logger.warning(
            "%s has no descriptions, which a linker needs. Add --kb KB.db to fill them in.", source
        )
    # The licence that demanded the credits holds for the copy too.
    credits = Path(source, CREDITS_FILE)
    companions = {CREDITS_FILE: partial(shutil.copyfile, credits)} if credits.is_file() else {}
    return write(dataset, where, notes, companions)


def check(dataset: Location) -> list[Fault]:
    """Find bad offsets, overlaps, leaks between splits and missing descriptions."""
    return check_dataset(Path(dataset))
