"""Check what this machine can do."""

from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

from msgspec import Struct

from db.common.errors import QbuildError, ResourceError
from db.common.languages import language_code
from quorael_builder.api.kb import kb_info
from quorael_builder.api.review import connect_studio
from quorael_builder.choices import training_settings
from quorael_builder.extras import EXTRAS, install_command, needs
from quorael_builder.overview import status
from quorael_builder.workspace import Workspace, language_of, setting_path


class Finding(Struct):
    check: str
    ok: bool
    detail: str


def _libraries() -> str:
    missing = [
        extra
        for extra in ("crawl", "review", "serve", "stanza", "train")
        if not all(map(find_spec, EXTRAS[extra]))
    ]
    if missing:
        raise ResourceError(f"Some stages cannot run. Run `{install_command(*missing)}`.")
    return "every stage can run"


def _device() -> str:
    from linker.networks.devices import default_device, device_name

    return device_name(default_device())


def _encoders(workspace: Workspace) -> str:
    from linker.networks.encoders import load_pretrained

    settings = training_settings(workspace, {})
    names = list(filter(None, (settings.encoder, settings.aux_encoder, settings.detector_encoder)))
    for name in names:
        try:
            load_pretrained(name, {}, may_download=False)
        except QbuildError as error:
            if Path(name).is_dir():
                raise
            raise ResourceError(
                f"{name} is not on this machine. `qbuild train` downloads it, given a network."
            ) from error
    return ", ".join(names)


def _stanza(workspace: Workspace) -> str:
    from stanza.resources.common import DEFAULT_MODEL_DIR

    chosen = workspace.settings.prefill.stanza_dir
    folder = setting_path(workspace, chosen) if chosen else Path(DEFAULT_MODEL_DIR)
    if not any(folder.glob(f"{language_code(language_of(workspace))}*/ner/*.pt")):
        raise ResourceError(
            f"None in {folder}. `qbuild prefill` downloads them; `--detector dictionary` "
            "needs none."
        )
    return str(folder)


def _studio(workspace: Workspace) -> str:
    with connect_studio(workspace) as studio:
        return f"{studio.url}, with {len(studio.reviewer_names())} accounts"


def doctor(workspace: Workspace) -> list[Finding]:
    """Check the libraries, GPU, models, knowledge base and Label Studio. Downloads nothing."""
    checks: dict[str, Callable[[], str]] = {
        "libraries": _libraries,
        "device": _device,
        "encoders": lambda: _encoders(workspace),
        "Stanza's weights": lambda: _stanza(workspace),
        "corpus": lambda: f"{status(workspace).threads} threads",
        "knowledge base": lambda: "{source}, {names} names".format(**kb_info(workspace)),
        "Label Studio": lambda: _studio(workspace),
    }
    findings = []
    for name, run in checks.items():
        try:
            with needs():
                findings.append(Finding(name, True, run()))
        except QbuildError as error:
            findings.append(Finding(name, False, str(error)))
    return findings
