"""The HTML reports, in a real browser."""

import pytest

import quorael_builder as qb
from tests.support.namesakes import namesakes
from tests.support.reviews import review_in_place

MARKUP = "<img src=x onerror=document.title=1>"


@pytest.fixture
def opened(page, tmp_path):
    def show(target):
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := qb.report(target, tmp_path / "report.html").as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
        return page.locator("h2").all_inner_texts()

    return show


def test_a_workspace(crawled, opened, page):
    qb.prefill(crawled, detector="dictionary")
    review_in_place(crawled, MARKUP)
    assert opened(crawled) == [
        "Review progress",
        "Coverage of auxiliary data",
        "Ambiguity",
        "Reviewers",
    ]
    assert page.get_by_role("cell", name=MARKUP).is_visible()


def test_a_dataset_and_an_evaluation_with_its_errors(tmp_path, tiny, opened, page):
    dataset = namesakes("answers", 20)
    question, answer = dataset.split("test")[0].posts
    question.mentions[0].entity, answer.text = "Someone else", MARKUP
    qb.write_dataset(dataset, tmp_path / "d")
    assert opened(tmp_path / "d") == ["Size", "Coverage of auxiliary data", "Ambiguity"]
    qb.train(tmp_path / "d", tmp_path / "m", preset="light", encoder=tiny["bert"], epochs=3)
    qb.evaluate(tmp_path / "d", tmp_path / "m", out=tmp_path / "e")
    assert opened(tmp_path / "e") == ["Scores", "Calibration", "Training", "Errors"]
    page.get_by_text("Gold not a candidate: 1").click()
    page.get_by_text("Someone else").click()
    assert page.locator("mark:visible").inner_text() == question.text[7:12]
    assert page.locator("li:visible").first.inner_text() == MARKUP
