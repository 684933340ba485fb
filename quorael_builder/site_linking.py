"""Link a workspace's whole corpus into one file."""

import logging
import shutil
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path

from annotation.outcomes import LinkedCorpus
from annotation.site_links.rows import join_parts
from annotation.site_links.running import PartLinker, link_parts
from db.common.errors import BadInputError
from db.common.locks import content_digest, sole_writer, watching
from db.common.marks import require_own
from db.corpus.export import Privacy
from db.corpus.state import EXPORTS, LAST_LINKS, LAST_LINKS_MODEL, note_path
from db.kb.store import KnowledgeBase
from linker.model.card import CARD_FILE, read_card
from linker.model.loading import model_folder
from linker.pipeline import Pipeline
from linker.processes import from_leader, is_leader, join_processes, worker_settings
from linker.provenance import json_digest
from linker.results import LINKS_PURPOSE
from quorael_builder.choices import asked_detector, line_options
from quorael_builder.extras import needs
from quorael_builder.workspace import Workspace, caps_of, opened

logger = logging.getLogger(__name__)


def _part_linker(
    workspace: Workspace,
    kb: KnowledgeBase | None,
    model: Path | None,
    detector: str | None,
    make_pipeline: Callable[[], Pipeline],
    *,
    evidence: bool,
) -> PartLinker:
    card, detector_name = model and read_card(model), asked_detector(workspace, detector)
    identity = json_digest(
        version("quorael-builder"),
        card and card.id,
        detector_name,
        line_options(workspace).identity,
        kb and (content_digest(kb.path), kb.language),
    )
    # Other libraries' recognisers download their weights and choose their device by themselves.
    has_default = (card and card.detector) or (kb and kb.is_catalogue)
    is_ours = detector_name in ("model", "dictionary") if detector_name else has_default
    plan = partial(worker_settings, is_network=bool(card)) if is_ours else list
    return PartLinker(make_pipeline, identity, plan, evidence)


@contextmanager
def _keeping_parts(folder: Path, out: Path) -> Iterator[None]:
    """Remove the folder of parts at the end, unless a failed run can resume from it."""
    is_resumable = False
    lock = sole_writer(out, folder / "lock")
    try:
        with lock:
            yield
    except BaseException:
        is_resumable = any(folder.glob("*.jsonl"))
        raise
    finally:
        if is_resumable:
            logger.warning(
                "The links made so far are in the hidden folder %s. Run the same command to "
                "finish and remove it, or delete it yourself.",
                folder,
            )
        else:
            shutil.rmtree(folder, ignore_errors=True)


def link_site(
    workspace: Workspace,
    model: str,
    out: Path,
    detector: str | None,
    make_pipeline: Callable[[], Pipeline],
    *,
    evidence: bool,
) -> LinkedCorpus:
    """Write the links of every post to `out`. `make_pipeline` is called in each process."""
    if out.suffix.lower() not in (".jsonl", ".parquet"):
        raise BadInputError(f"--out cannot be {out}. End its name in .jsonl or .parquet.")
    if out.suffix.lower() == ".parquet":
        # A missing library must show now, and not after hours.
        with needs("parquet"):
            import pyarrow  # noqa: F401
    join_processes()
    from_leader(partial(require_own, [out], LINKS_PURPOSE))
    parts = out.with_name(f".{out.name}.qbuild-parts")
    folder = None if model.lower() == "prior" else model_folder(model)
    with (
        opened(workspace, alone=is_leader()) as stores,
        watching(workspace.kb_path, folder and folder / CARD_FILE),
        ExitStack() as held,
    ):
        corpus = stores.corpus
        linker = _part_linker(
            workspace, stores.kb, folder, detector, make_pipeline, evidence=evidence
        )
        if is_leader():
            held.enter_context(_keeping_parts(parts, out))
            note_path(corpus, EXPORTS, out)
            note_path(corpus, EXPORTS, parts)
        privacy = Privacy(corpus, real_ids=workspace.settings.export.real_ids)
        files, counts = link_parts(stores, caps_of(workspace), privacy, linker, parts)
        sources = from_leader(partial(join_parts, files, out, evidence=evidence))
        if is_leader():
            LAST_LINKS.write(corpus, str(out.resolve()))
            LAST_LINKS_MODEL.write(corpus, read_card(folder).id if folder else None)
    return LinkedCorpus(str(out), sources.total(), sources.total() - sources["model"], **counts)
