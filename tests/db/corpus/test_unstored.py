"""A file that is linked directly gives the threads that a corpus would."""

import tempfile
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

import quorael_builder as qb
from db.io.columns import TableOptions
from quorael_builder.api.linking import _crawled_threads, read_input
from tests.support.threads import WIKI, write_rows

rows = st.fixed_dictionaries(
    {
        "thread": st.integers(5, 12),
        "title": st.sampled_from(["Why?", "How?", "When?", f"Is {WIKI}/Tolby right?"]),
        "html": st.sampled_from(["Words", "Run <code>it</code>", "More words"]),
        "author": st.sampled_from(["ada", "bo", None]),
        "topics": st.sampled_from(["nets", "nets|ada", None]),
        "date": st.sampled_from(["2021-03-04", "2022-01-01", None]),
    }
)


@settings(max_examples=12)
@given(st.lists(rows, min_size=12, max_size=25))
def test_threads_are_the_same_with_and_without_a_corpus(posts):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "qbuild.toml").write_text("[crawl]\ntopic_questions = 2\nuser_questions = 1")
        path, workspace = write_rows(Path(folder, "forum.jsonl"), posts), qb.Workspace(folder)
        direct = [thread for _, thread in read_input(path, workspace, TableOptions())]
        assert direct == list(_crawled_threads(path, workspace, TableOptions()))
