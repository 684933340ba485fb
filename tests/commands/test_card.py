"""An export's card can be published as it is."""

from importlib.resources import files

import pytest
from huggingface_hub import DatasetCard

import quorael_builder as qb
from tests.support.namesakes import namesakes
from tests.support.reviews import review_in_place


def card_of(dataset, folder, **options):
    qb.write_dataset(dataset, folder / "in")
    qb.convert(folder / "in", folder / "out", **options)
    return DatasetCard.load(folder / "out" / "README.md")


@pytest.mark.parametrize(
    ("posts", "chosen", "header", "labels"),
    [
        ("CC BY-SA 3.0", None, ["cc-by-sa-3.0", "cc-by-sa-4.0"], "CC BY-SA 4.0"),
        ("CC BY-SA 2.5", "CC BY 4.0", ["cc-by-4.0", "other"], "CC BY 4.0"),
        (None, None, ["unknown"], "none was chosen"),
    ],
)
def test_the_header_names_the_licences_and_the_language(tmp_path, posts, chosen, header, labels):
    dataset = namesakes("answers", 10)
    dataset.about = {"language": "no", "license": chosen}
    for post in (post for thread in dataset.threads for post in thread.posts):
        post.license = posts
    card = card_of(dataset, tmp_path, format="huggingface")
    assert (card.data.license, card.data.language) == (header, ["no"])
    assert [config["config_name"] for config in card.data.configs] == ["default", "entities"]
    assert f"Licence of the labels: {labels}" in card.text


def test_the_card_counts_entities_and_nil_and_gives_a_citation(tmp_path):
    mentions = [qb.Mention(0, 1, "A"), qb.Mention(2, 3, "A"), qb.Mention(4, 5, None)]
    posts = [qb.Post(id="1", kind="question", text="a a b c", mentions=mentions)]
    about = {"authors": ["R&D {group}", "Lab_2"], "guidelines": "<b>Link</b>\n# all"}
    dataset = qb.Dataset("Pumps", [qb.Thread(id="1", split="test", posts=posts)], {}, about)
    text = card_of(dataset, tmp_path).text
    assert "| Split | Threads | Mentions | Linked | NIL | Entities |\n" in text
    assert "| test | 1 | 3 | 2 | 1 | 1 |\n" in text
    assert "@misc{pumps," in text and r"author = {R\&D group and Lab\_2}," in text
    assert "> &lt;b&gt;Link&lt;/b&gt;\n> \\# all" in text


def test_an_export_quotes_the_guidelines_and_the_chosen_terms(crawled, tmp_path):
    qb.prefill(crawled, detector="dictionary")
    review_in_place(crawled, "ann@example.org")
    qb.export(crawled, tmp_path / "out")
    default = files("annotation.studio.screen").joinpath("review.txt").read_text("utf-8")
    assert f"> {default.splitlines()[0]}" in (tmp_path / "out" / "README.md").read_text()

    (crawled.path / "rules.txt").write_text("Link only languages.")
    (crawled.path / "qbuild.toml").write_text(
        '[review]\nguidelines = "rules.txt"\n[export]\nlicense = "CC0 1.0"\nauthors = ["The lab"]'
    )
    qb.export(qb.Workspace(crawled.path), tmp_path / "out")
    card = DatasetCard.load(tmp_path / "out" / "README.md")
    assert "> Link only languages." in card.text and "author = {The lab}" in card.text
    assert (card.data.license, card.data.language) == (["cc0-1.0", "unknown"], ["en"])
