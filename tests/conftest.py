import json
import os
import shutil
from dataclasses import dataclass

import pytest
from hypothesis import HealthCheck, settings

import quorael_builder as qb
from quorael_builder.cli import main
from tests.support import models, studio, wikis
from tests.support.browser import chromium_program, loopback_page
from tests.support.postgres import postgres_server
from tests.support.threads import THREADS, write_rows

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

SLOW_FIXTURES = {"label_studio", "page", "postgres", "stanza_dir", "tiny"}


@pytest.fixture(scope="session", autouse=True)
def clean_environment(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("QBUILD_", "LABEL_STUDIO_")) and name != "QBUILD_CACHE":
                patch.delenv(name)
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        # `forget` must spare the cached vectors of whoever runs the tests.
        patch.setattr("quorael_builder.api.corpus.clear_vectors", list)
        patch.setenv("QBUILD_CRAWL_DELAY", "0")
        patch.setenv("QBUILD_CONTACT", "operator@example.org")
        yield


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Run `qbuild` in this process, in an empty folder. An unexpected exception fails the test."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Result(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def workspace(tmp_path):
    return qb.Workspace(tmp_path / "workspace")


@pytest.fixture(scope="session")
def kb_file(tmp_path_factory):
    built = qb.Workspace(tmp_path_factory.mktemp("kb"))
    qb.build_kb(built, wikis.write_dump(built.path / "wiki.xml", wikis.PAGES))
    return built.kb_path


@pytest.fixture
def crawled(workspace, kb_file, tmp_path):
    """A workspace with three small threads and a knowledge base."""
    qb.crawl(workspace, write_rows(tmp_path / "forum.jsonl", THREADS))
    shutil.copy(kb_file, workspace.kb_path)
    return workspace


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Folders of tiny encoders with random weights, by architecture."""
    return models.make_encoders(tmp_path_factory.mktemp("encoders"))


@pytest.fixture(scope="session")
def stanza_dir(tmp_path_factory):
    return models.train_stanza(tmp_path_factory.mktemp("stanza"))


@pytest.fixture(scope="session")
def postgres():
    with postgres_server() as server:
        yield server


@pytest.fixture(scope="session")
def studio_server(tmp_path_factory, kb_file):
    shutil.copy(kb_file, folder := tmp_path_factory.mktemp("studio"))
    with studio.LabelStudio(folder) as server:
        yield server


@pytest.fixture
def label_studio(studio_server, monkeypatch):
    """A real Label Studio, which qbuild finds through the environment."""
    monkeypatch.setenv("LABEL_STUDIO_URL", studio_server.url)
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", studio_server.token)
    return studio_server


@pytest.fixture
def page():
    """A page of headless Chromium that can reach loopback and nothing else."""
    if not chromium_program():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on the PATH")
    with loopback_page() as opened:
        yield opened


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Starting a server is slow, so the tests that share one go to the same process."""
    for item in items:
        if SLOW_FIXTURES.intersection(item.fixturenames):
            item.add_marker(pytest.mark.slow)
        if "label_studio" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("label-studio"))
