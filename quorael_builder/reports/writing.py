"""Choose the report that fits a path, and write it."""

from pathlib import Path

from db.common.errors import BadInputError
from db.common.files import Location, suffix_of, write_text
from db.common.marks import own_file
from db.common.origins import note_origin
from db.common.records import SPLITS, Dataset
from db.datasets.formats.registry import read_format
from linker.evaluation.mistakes import EVALUATION_FILE
from linker.evaluation.studies import EXPERIMENT_FILE
from quorael_builder.choices import optional_kb
from quorael_builder.reports.dataset import dataset_page
from quorael_builder.reports.page import PURPOSE, Page
from quorael_builder.reports.results import evaluation_page, experiment_page
from quorael_builder.workspace import Workspace

_RESULT_PAGES = {EVALUATION_FILE: evaluation_page, EXPERIMENT_FILE: experiment_page}


def _is_parquet_export(path: Path) -> bool:
    """Tell a `huggingface` export, as a folder or one file, by its table of entities."""
    if path.is_dir():
        return (path / "entities.parquet").exists()
    return suffix_of(path) == ".parquet" and path.with_suffix(".entities.parquet").exists()


def is_links_file(path: Path) -> bool:
    """Tell what `link` writes for a whole corpus from the other things that have a report."""
    return suffix_of(path) in (".jsonl", ".parquet") and not (
        path.is_dir() or _is_parquet_export(path)
    )


def _read_dataset(path: Path) -> Dataset | None:
    if _is_parquet_export(path):
        from db.datasets.formats.parquet import read_export

        return read_export(path)
    has_splits = any(file.is_file() for split in SPLITS for file in path.glob(f"{split}.*"))
    is_export = has_splits and not (path / "corpus.db").exists()
    if is_export or (path / "manifest.json").exists():
        return read_format(path)[0].in_memory()
    return None


def _folder_page(folder: Path, kb: Location | None) -> Page | None:
    for name, make_page in _RESULT_PAGES.items():
        if (folder / name).exists() and not kb:
            return make_page(folder)
    if dataset := _read_dataset(folder):
        with optional_kb(None, kb) as opened_kb:
            return dataset_page(dataset, opened_kb)
    return None


def write_report(target: Workspace | Path, out: Path, kb: Location | None) -> None:
    """Write the page of a workspace, a dataset, an evaluation or an experiment."""
    with own_file(out, PURPOSE) as scratch:
        if isinstance(target, Path) and (page := _folder_page(target, kb)):
            source = target
        elif kb:
            raise BadInputError(
                "--kb is for the report on a dataset or on links. Name one, or leave --kb out."
            )
        else:
            if isinstance(target, Path) and (target.is_file() or not Workspace(target).has_corpus):
                raise BadInputError(
                    f"{target} is no workspace, file of links, dataset, evaluation or experiment. "
                    "For a model, run `qbuild evaluate --out DIR` and report on that."
                )
            # Only this report needs the corpus's libraries.
            from quorael_builder.reports.workspace import workspace_page

            workspace = target if isinstance(target, Workspace) else Workspace(target)
            page, source = workspace_page(workspace), workspace.path / "corpus.db"
        write_text(scratch, page.render())
    note_origin(out, source)
