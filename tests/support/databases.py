"""A module that takes this `workspace` runs its tests on both databases."""

import pytest

import quorael_builder as qb


@pytest.fixture(params=["sqlite", "postgresql"])
def workspace(request, tmp_path):
    (folder := tmp_path / "workspace").mkdir()
    if request.param == "postgresql":
        (folder / "qbuild.toml").write_text(f'database = "{request.getfixturevalue("postgres")()}"')
    return qb.Workspace(folder)


on_sqlite = pytest.mark.parametrize("workspace", ["sqlite"], indirect=True)
