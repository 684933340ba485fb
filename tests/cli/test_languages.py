"""German and Chinese, from a dump to pre-links. The samples were written for these tests."""

import pytest

import quorael_builder as qb
from quorael_builder.api.training import training_settings
from tests.support import wikis
from tests.support.threads import stored_labels, write_rows

GERMAN = {
    "Katze": "Die '''Katze''' ist ein Haustier.",
    "Deutscher Bundestag": "Der '''Deutsche Bundestag''' ist ein Parlament.",
    "Johann Wolfgang von Goethe": "Ein Dichter.",
    "Krankenhaus": "Ein Ort der Pflege.",
    "Liste": "[[Katze]], [[Deutscher Bundestag]], "
    "[[Johann Wolfgang von Goethe|Goethe]], [[Krankenhaus]]",
}
CHINESE = {
    "苹果公司": "一家制造手机的企业。",
    "苹果": "一种水果。",
    "北京大学": "位于北京的大学。",
    "学生": "学生是学习的人。" * 200,
    "列表": "[[苹果公司]]、[[苹果]]、[[北京大学]]、[[学生]]",
}


def prelinks(workspace, tmp_path, language, pages, text):
    header = wikis.HEADER.replace('xml:lang="en"', f'xml:lang="{language}"')
    qb.build_kb(workspace, wikis.write_dump(tmp_path / "wiki.xml", pages, header=header))
    qb.crawl(workspace, write_rows(tmp_path / "forum.jsonl", [{"thread": 1, "text": text}]))
    qb.prefill(workspace, detector="dictionary")
    return [(words, page) for _, words, _, page in stored_labels(workspace, "prefill") if page]


def test_german_inflections(workspace, tmp_path):
    text = "Goethes Rat: in Krankenhäusern Katzen, nicht im Saal des Deutschen Bundestages."
    assert prelinks(workspace, tmp_path, "de", GERMAN, text) == [
        ("Goethes", "Johann Wolfgang von Goethe"),
        ("Krankenhäusern", "Krankenhaus"),
        ("Katzen", "Katze"),
        ("Deutschen Bundestages", "Deutscher Bundestag"),
    ]
    assert "multilingual" in training_settings(workspace, {"preset": "light"}).encoder


def test_chinese_words(workspace, tmp_path):
    text = "😀北京大学的学生想去苹果公司工作，他每天吃苹果。"
    assert prelinks(workspace, tmp_path, "zh", CHINESE, text) == [
        (name, name) for name in ("北京大学", "苹果公司", "苹果")
    ]


def test_the_setting_gives_an_own_list_its_language(tmp_path, monkeypatch):
    monkeypatch.setenv("QBUILD_LANGUAGE", "de")
    workspace = qb.Workspace(tmp_path)
    qb.import_entities(workspace, write_rows(tmp_path / "own.jsonl", [{"title": "Blauer Reiher"}]))
    assert qb.lookup(workspace, "Blauen Reihers").candidates[0].via == "name"


@pytest.mark.parametrize(("language", "warning"), [("xh", "no base forms"), ("de", "No mention")])
def test_a_language_that_is_not_served_or_not_the_posts(
    workspace, tmp_path, caplog, language, warning
):
    assert prelinks(workspace, tmp_path, language, GERMAN, "北京大学") == []
    assert warning in caplog.text
