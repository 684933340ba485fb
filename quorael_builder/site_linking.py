"""Link a workspace's whole corpus into one file."""

import shutil
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from annotation.outcomes import LinkedCorpus
from annotation.site_links.joining import join_parts
from annotation.site_links.running import PartLinker, link_parts
from db.common.errors import BadInputError
from db.common.locks import sole_writer
from db.common.marks import require_own
from db.corpus.state import EXPORTS, note_path
from db.kb.store import KnowledgeBase
from linker.model.card import read_card
from linker.model.loading import model_folder
from linker.pipeline import Pipeline
from linker.processes import from_leader, is_leader, join_processes, worker_settings
from linker.provenance import json_digest
from linker.results import LINKS_PURPOSE
from quorael_builder.api.linking import Linker
from quorael_builder.choices import asked_detector, line_options
from quorael_builder.extras import needs
from quorael_builder.workspace import Workspace, caps_of, opened


def _line(workspace: Workspace, model: str, detector: str | None) -> Pipeline:
    return Linker(model, workspace=workspace, detector=detector).line


def _part_linker(
    workspace: Workspace,
    kb: KnowledgeBase | None,
    model: str,
    detector: str | None,
    *,
    evidence: bool,
) -> PartLinker:
    card = None if model.lower() == "prior" else read_card(model_folder(model))
    chosen = asked_detector(workspace, detector)
    identity = json_digest(
        card and card.id, chosen, line_options(workspace).identity, kb and kb.info()
    )
    # Other libraries' recognisers download their weights and choose their device by themselves.
    has_own = (card and card.detector) or (kb and kb.is_catalogue)
    is_ours = chosen in ("model", "dictionary") if chosen else has_own
    plan = partial(worker_settings, is_network=bool(card)) if is_ours else list
    return PartLinker(partial(_line, workspace, model, detector), identity, plan, evidence)


def link_site(
    workspace: Workspace,
    model: str,
    out: Path,
    detector: str | None,
    *,
    evidence: bool,
) -> LinkedCorpus:
    if out.suffix.lower() not in (".jsonl", ".parquet"):
        raise BadInputError(f"--out cannot be {out}. End its name in .jsonl or .parquet.")
    if out.suffix.lower() == ".parquet":
        # A missing library must show now, and not after hours.
        with needs("parquet"):
            import pyarrow  # noqa: F401
    join_processes()
    from_leader(partial(require_own, [out], LINKS_PURPOSE))
    folder = out.with_name(f".{out.name}.qbuild-parts")
    with opened(workspace) as stores, ExitStack() as held:
        linker = _part_linker(workspace, stores.kb, model, detector, evidence=evidence)
        if is_leader():
            held.enter_context(sole_writer(out, folder / "lock"))
            note_path(stores.corpus, EXPORTS, out)
            note_path(stores.corpus, EXPORTS, folder)
        files, counts = link_parts(stores, caps_of(workspace), linker, folder)
        sources = from_leader(partial(join_parts, files, out, evidence=evidence))
    if is_leader():
        shutil.rmtree(folder, ignore_errors=True)
    return LinkedCorpus(str(out), sources.total(), sources.total() - sources["model"], **counts)
