"""Choose the report that fits a folder, and write it."""

from pathlib import Path

from db.common.errors import BadInputError
from db.common.files import Location, write_text
from db.common.marks import own_file
from db.common.origins import note_origin
from db.common.records import SPLITS
from linker.evaluation.mistakes import EVALUATION_FILE
from linker.evaluation.studies import EXPERIMENT_FILE
from quorael_builder.choices import optional_kb
from quorael_builder.reports.dataset import dataset_page, is_parquet_export
from quorael_builder.reports.page import Page
from quorael_builder.reports.results import evaluation_page, experiment_page
from quorael_builder.workspace import Workspace

_RESULT_PAGES = {EVALUATION_FILE: evaluation_page, EXPERIMENT_FILE: experiment_page}


def _folder_page(folder: Path, kb: Location | None) -> Page | None:
    for name, make_page in _RESULT_PAGES.items():
        if (folder / name).exists() and not kb:
            return make_page(folder)
    has_splits = any(file.is_file() for split in SPLITS for file in folder.glob(f"{split}.*"))
    is_export = has_splits and not (folder / "corpus.db").exists()
    if is_export or (folder / "manifest.json").exists() or is_parquet_export(folder):
        with optional_kb(None, kb) as known:
            return dataset_page(folder, known)
    return None


def write_report(target: Workspace | Path, out: Path, kb: Location | None) -> None:
    with own_file(out, "a report") as scratch:
        if isinstance(target, Path) and (page := _folder_page(target, kb)):
            source = target
        elif kb:
            raise BadInputError("--kb is for the report on a dataset. Name one, or leave --kb out.")
        else:
            workspace = target if isinstance(target, Workspace) else Workspace(target)
            if isinstance(target, Path) and not workspace.has_corpus:
                raise BadInputError(
                    f"{target} is no workspace, dataset, evaluation or experiment. "
                    "For a model, run `qbuild evaluate --out DIR` and report on that."
                )
            # Only this report needs the corpus's libraries.
            from quorael_builder.reports.workspace import workspace_page

            page, source = workspace_page(workspace), workspace.path / "corpus.db"
        write_text(scratch, page.render())
    note_origin(out, source)
