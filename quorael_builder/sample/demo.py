"""The whole path, on the bundled sample."""

import logging
from pathlib import Path

from db.errors import BadInputError
from db.io.files import Location
from linker.evaluation.scores import Evaluation
from quorael_builder.api.corpus import crawl
from quorael_builder.api.datasets import export
from quorael_builder.api.evaluation import evaluate
from quorael_builder.api.kb import build_kb
from quorael_builder.api.prefill import prefill
from quorael_builder.api.training import pretrain, train
from quorael_builder.extras import needs
from quorael_builder.sample import write_sample
from quorael_builder.workspace import Workspace

logger = logging.getLogger(__name__)


@needs("crawl", "train")
def demo(folder: Location = "demo") -> Evaluation:
    """Make a workspace from the invented sample, and train and evaluate `light` in it."""
    folder = Path(folder)
    workspace = Workspace(folder)
    is_used = folder.is_dir() and any(folder.iterdir()) and not (folder / "sample").is_dir()
    if is_used or workspace.settings.database or workspace.kb_path != folder / "kb.db":
        raise BadInputError(
            f"The demo would mix its sample with what {folder}, or the `kb` or `database` setting, "
            "holds. Give it a new folder, and unset QBUILD_KB and QBUILD_DATABASE."
        )
    threads, wiki = write_sample(folder / "sample")
    logger.info("crawl: %d threads", crawl(workspace, threads, site="sample").threads)
    logger.info("kb build: %d articles", build_kb(workspace, wiki).info["articles"])
    first = folder / "first-model"
    pretrained = pretrain(workspace, first, preset="light", overwrite=True)
    logger.info("pretrain: %d mentions, none of them reviewed", pretrained.train_mentions)
    logger.info("prefill: %d new mentions", prefill(workspace, model=first).mentions)
    written = export(workspace, folder / "dataset", labels="author-link", format="qbuild")
    logger.info("export: %d mentions that the posts link to Wikipedia", written.mentions)
    train(
        folder / "dataset",
        folder / "model",
        preset="light",
        workspace=workspace,
        init=first,
        overwrite=True,
    )
    return evaluate(
        folder / "dataset",
        folder / "model",
        out=folder / "evaluation",
        workspace=workspace,
        detector="model",
    )
