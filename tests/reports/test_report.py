"""The HTML reports, in a real browser."""

import re
import shutil

import pytest
from msgspec import UNSET
from playwright.sync_api import expect

import quorael_builder as qb
from db.io.files import write_jsonl
from linker.evaluation.mistakes import mistakes
from linker.evaluation.scores import ScoredMention
from linker.ranking.links import Link, RankedCandidate
from tests.support.namesakes import namesakes
from tests.support.reviews import open_tasks, submit
from tests.support.studio import added, corrected
from tests.support.studio import page as link_to
from tests.support.threads import stored_labels, write_rows

MARKUP = "<img src=x onerror=document.title=1>"


@pytest.fixture
def opened(page, tmp_path):
    def show(target, **options):
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address := qb.report(target, tmp_path / "report.html", **options).as_uri())
        assert [url for url in requests if not url.startswith("data:")] == [address]
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 100)")
        return page.locator("h2").all_inner_texts()

    return show


def cells(page):
    rows = page.locator("section:not(.errors) tr").all()
    return [row.locator("th, td").all_inner_texts() for row in rows]


def test_a_workspace_has_the_counts_of_status(crawled, opened, page, cli, tmp_path):
    long = [{"thread": 9, "text": "Try Java today. " * 40 + "Or Django, or django."}]
    qb.crawl(crawled, write_rows(tmp_path / "forum.jsonl", long))
    qb.prefill(crawled, detector="dictionary")
    tasks = {built.thread.id: built.task for built in open_tasks(crawled)}
    submit(
        crawled,
        "ann@example.org",
        [(tasks[t], corrected(tasks[t], {"Linux": "NONE"})) for t in ("forum/1", "forum/9")],
    )
    assert opened(crawled) == [
        "Review progress",
        "Coverage of auxiliary data",
        "Ambiguity",
        "Reviewers",
        "Rounds",
        "Drafts",
        "Names",
        "Entities",
    ]
    status = cli("-w", crawled.path, "status", "--json").json
    counts = {name: value for name, value in status.items() if isinstance(value, int)}
    counts |= {f"labels_from_{name}": value for name, value in status["labels"].items()}
    table = {row[0].lower().replace(" ", "_"): row[1] for row in cells(page)[1 : len(counts) + 1]}
    assert table == {name: str(count) for name, count in counts.items()}
    assert [counts[f"threads_{name}"] for name in ("reviewed", "partly_reviewed")] == [2, 0]
    hints = [each for each in stored_labels(crawled, "prefill") if each[2] == "hint"]
    assert hints and counts["mentions"] == counts["labels_from_prefill"]
    assert page.get_by_role("cell", name="Reviewer 1").is_visible()
    assert "ann@" not in page.content()
    assert "would overwrite" in cli("-w", crawled.path, "report", "--out", ".").err


def section(page, heading):
    rows = page.locator("section", has=page.get_by_role("heading", name=heading))
    rows = rows.locator("tr:not(.examples)")
    return [row.locator("td").all_inner_texts() for row in rows.all()[1:]]


def test_names_that_reviewers_labelled_apart_come_first(workspace, kb_file, opened, page, tmp_path):
    texts = ["Try Java.", "Java, then.", "Why Java?", "Use Linux.", "Is LINUX free?"]
    rows = [{"thread": at, "text": text} for at, text in enumerate(texts)]
    qb.crawl(workspace, write_rows(tmp_path / "forum.jsonl", rows))
    shutil.copy(kb_file, workspace.kb_path)
    qb.prefill(workspace, detector="dictionary")
    tasks = [built.task for built in open_tasks(workspace)]
    submit(workspace, "ann@example.org", [(t, corrected(t, {"LINUX": "NIL"})) for t in tasks])
    opened(workspace)
    names = section(page, "Names")
    assert [(row[0].lower(), *row[1:3]) for row in names] == [
        ("linux", "2", "yes"),
        ("java", "3", ""),
    ]
    assert sorted(names[0][3].split(", ")) == ["Linux (1)", "NIL (1)"]
    assert section(page, "Entities") == [
        ["Java (programming language)", "3", "Java (3)"],
        ["Linux", "1", "Linux (1)"],
    ]


def test_a_name_shows_its_conflicts_and_a_moved_boundary_is_none(
    workspace, kb_file, opened, page, cli, tmp_path
):
    texts = ["Try Java.", f"No Java {MARKUP}", "Use Linux now.", "My Linux box.", "A Python ate."]
    rows = [{"thread": at, "text": text} for at, text in enumerate(texts)]
    qb.crawl(workspace, write_rows(tmp_path / "forum.jsonl", rows))
    shutil.copy(kb_file, workspace.kb_path)
    qb.prefill(workspace, detector="dictionary")
    tasks = [built.task for built in open_tasks(workspace, overlap=1.0)]
    kept, dropped, moved, half_moved, snake = (
        next(task for task in tasks if text in task["data"]["text"]) for text in texts
    )
    agreed = [(kept, corrected(kept)), (dropped, corrected(dropped, {"Java": "NONE"}))]
    agreed.append((moved, added(moved, "Linux now", link_to("Linux"))))
    ann = [(half_moved, corrected(half_moved)), (snake, corrected(snake, {"Python": "NIL"}))]
    bo = [(half_moved, added(half_moved, "Linux box", link_to("Linux"))), (snake, corrected(snake))]
    submit(workspace, "ann@example.org", agreed + ann)
    submit(workspace, "bo@example.org", agreed + bo)
    given = [qb.Post(id="1", kind="question", text=f"{n} Jordan") for n in range(2)]
    for post, title in zip(given, ["Jordan", "Michael Jordan"], strict=True):
        post.mentions = [qb.Mention(2, 8, title)]
    threads = [qb.Thread(id=post.text, posts=[post]) for post in given]
    qb.write_dataset(qb.Dataset("given", threads, {}), tmp_path / "d")
    assert cli("-w", workspace.path, "import", "d").code == 0

    opened(workspace)
    assert [row[0] for row in section(page, "Names") if row[2]] == ["Java", "Jordan", "Python"]
    java, jordan, _ = page.locator(".examples").all_inner_texts()
    assert f"not a mention\nNo Java {MARKUP} (forum/1, review)" in java and "Try Java." in java
    assert "Michael Jordan\n1 Jordan (1 Jordan, imported)" in jordan
    assert "@example.org" not in page.content()

    def listed(name):
        return cli("-w", workspace.path, "review", "mentions", "--name", name).out

    assert "1  not a mention" in listed("Java")
    assert "disputed: NIL / Python (programming language)  review, ann@" in listed("Python")
    assert "Linux / another boundary" in listed("Linux") and "not a mention" not in listed("Linux")
    assert qb.relabel(workspace, name="Java", to_nil=True).count == 1


def test_threads_that_wait_for_a_second_review_are_counted(crawled, opened, page):
    qb.prefill(crawled, detector="dictionary")
    answers = [(built.task, corrected(built.task)) for built in open_tasks(crawled, overlap=1.0)]
    submit(crawled, "ann@example.org", answers)
    submit(crawled, "bo@example.org", answers[:1])
    assert qb.status(crawled).threads_awaiting_second_review == 2
    opened(crawled)
    assert ["Threads awaiting second review", "2"] in section(page, "Review progress")


def test_a_dataset_has_its_recall_by_split_from_a_knowledge_base(kb_file, opened, page, tmp_path):
    golds = {"train": ["Linux", "Albert Einstein", None], "test": ["Linux"]}
    threads = []
    for split, titles in golds.items():
        mentions = [qb.Mention(6 * at, 6 * at + 5, title) for at, title in enumerate(titles)]
        post = qb.Post(id="1", kind="question", text="Linux " * 3, mentions=mentions)
        threads.append(qb.Thread(id=split, split=split, posts=[post]))
    qb.write_dataset(qb.Dataset("bare", threads, {}), tmp_path / "d")
    assert "Ambiguity" not in opened(tmp_path / "d")
    assert "stores no candidates. For their recall, add --kb" in page.inner_text("body")
    assert "Ambiguity" in opened(tmp_path / "d", kb=kb_file)
    assert section(page, "Splits") == [
        ["train", "1", "3", "2", "1", "2", "50.0%"],
        ["test", "1", "1", "1", "0", "1", "100.0%"],
        ["all", "2", "4", "3", "1", "2", "66.7%"],
    ]


@pytest.fixture
def dataset(tmp_path):
    """Each mention has three candidates. The file of predictions prefers the third."""
    dataset = namesakes("answers", 300)
    for at, thread in enumerate(dataset.threads):
        thread.topics[0].name, thread.posts[0].url = f"topic {at % 3}", f"https://example.org/{at}"
        thread.posts[0].mentions[0].candidates.append(qb.Candidate(MARKUP, 0.0))
    dataset.entities[MARKUP] = qb.Entity(MARKUP, "A rival.", url="javascript:1")
    dataset.threads[0].posts[0].text += MARKUP
    qb.write_dataset(dataset, tmp_path / "d")
    ids = [f"{t.id}|{p.id}|{m.start}|{m.end}" for t in dataset.threads for p, m in t.mentions()]
    write_rows(tmp_path / "p.jsonl", [{"id": key, "scores": {MARKUP: 0.75}} for key in ids[:-1]])
    return dataset


def test_a_dataset_tells_different_topics_from_their_uses(dataset, tmp_path, opened, page):
    assert opened(tmp_path / "d") == ["Size", "Splits", "Coverage of auxiliary data", "Ambiguity"]
    table = {row[0]: row[1] for row in cells(page)}
    assert table["Topics"] == "300" and "Different topics: 3." in page.inner_text("body")


@pytest.mark.parametrize("out", ["hub", "hub.parquet"])
def test_a_huggingface_export_has_the_report_of_its_dataset(dataset, out, tmp_path, opened, page):
    for thread in dataset.threads if out != "hub" else ():
        thread.split = None
    dataset.threads[1].posts[0].mentions[0].entity = None
    dataset.threads[2].posts[0].mentions[0].entity = UNSET
    qb.write_dataset(dataset, tmp_path / "d")
    qb.convert(tmp_path / "d", tmp_path / out, format="huggingface")
    opened(tmp_path / "d")
    expected = page.locator("table").all_inner_texts()
    opened(tmp_path / out)
    assert page.locator("table").all_inner_texts() == expected
    assert "Unlabelled\t1" in expected[-1] and "NIL\t1" in expected[-1]


def test_an_export_for_another_tool_has_a_report(dataset, tmp_path, opened, page):
    qb.convert(tmp_path / "d", tmp_path / "zelda", format="zelda")
    opened(tmp_path / "zelda")
    assert section(page, "Splits")[-1][:3] == ["all", "300", "300"]


def test_every_error_can_be_found_and_read(dataset, tmp_path, opened, page):
    found = qb.evaluate(tmp_path / "d", tmp_path / "p.jsonl", split="all", out=tmp_path / "e")
    assert opened(tmp_path / "e") == ["Scores", "Calibration", "Errors", "Errors from raw text"]
    table = {row[0]: row[1:] for row in cells(page)}
    assert table["The prior's accuracy"][0] == f"{found.prior_accuracy:.1%}" == "50.0%"
    assert table["Accuracy"][1].startswith(f"{found.correct} right of {found.mentions};")
    once = table["Each name once a post, detection recall"][0]
    assert once == f"{found.per_post.detection.recall:.1%}"
    errors, raw = page.locator(".errors").all()
    assert errors.locator(".mistake:visible").count() == found.mentions - found.correct == 300
    assert sorted(errors.locator("[name=kind] option").all_inner_texts()[1:]) == [
        "both wrong: 150",
        "left a right prior: 150",
    ]
    kinds = {f"{kind}: {count}" for kind, count in found.errors.items() if count}
    assert set(raw.locator("[name=kind] option").all_inner_texts()[1:]) == kinds
    raw.locator("[name=kind]").select_option("missed")
    raw.locator(".mistake summary:visible").click()
    assert raw.locator("mark:visible").inner_text() == dataset.threads[-1].names()[0]

    errors.get_by_label("Search").fill(MARKUP)
    assert errors.locator("output").inner_text() == "299 of 300 shown"
    errors.get_by_label("Search").fill(dataset.threads[5].posts[0].text[13:])
    assert errors.locator("output").inner_text() == "2 of 300 shown"

    gold = dataset.threads[0].posts[0].mentions[0].gold
    errors.get_by_label("Search").fill(gold.upper())
    errors.locator("[name=topic]").select_option("topic 0")
    wanted = [t for t in dataset.threads[::3] if gold == t.posts[0].mentions[0].gold]
    assert errors.locator("output").inner_text() == f"{len(wanted)} of 300 shown"
    (first := errors.locator(".mistake:visible").first).locator("summary").click()
    for words in ("A rival.", "ball match league", "None of these", "0.75", MARKUP):
        assert words in first.inner_text()
    links = first.locator("a").evaluate_all("all => all.map(link => link.href)")
    assert [each.split("/")[2] for each in links] == ["example.org", "en.wikipedia.org"]
    assert page.title().startswith("Evaluation")


@pytest.fixture
def errors(tmp_path, opened, page):
    """Two errors. The first lies at the end of a long post, and has a rival that is not shown."""
    rivals = [qb.Candidate(f"Rival {at}", 0.1) for at in range(8)]
    texts = ["A line on marmalade.\n" * 200 + "Heron", "Heron"]
    threads = []
    for at, text in enumerate(texts):
        mention = qb.Mention(
            len(text) - 5, len(text), f"Gold {at}", candidates=rivals[: 8 - 6 * at]
        )
        post = qb.Post(id=f"post{at}", kind="question", text=text, mentions=[mention])
        threads.append(qb.Thread(id=f"thread{at}", posts=[post]))
    entities = {"Gold 0": qb.Entity("Gold 0", "", id="SKU-77")}
    qb.write_dataset(qb.Dataset("birds", threads, entities), tmp_path / "d")
    qb.evaluate(tmp_path / "d", "prior", split="all", out=tmp_path / "e")
    opened(tmp_path / "e")
    return page.locator(".mistake:visible")


def test_search_reads_posts_ids_and_rivals(errors, page):
    for words in ("MARMALADE. a line", "thread0", "post0", "sku-77", "rival 7"):
        page.get_by_label("Search").fill(words)
        assert ["Gold 0" in text for text in errors.all_inner_texts()] == [True], words


def test_search_takes_words_in_any_order_and_puts_the_best_first(errors, page):
    page.get_by_label("Search").fill("heron marmalade")
    assert ["Gold 0" in text for text in errors.all_inner_texts()] == [True]
    # The first error has a "Rival 1" among its candidates, but the second is labelled "Gold 1".
    page.get_by_label("Search").fill("1 gold")
    assert ["Gold 1" in text for text in errors.all_inner_texts()] == [True, False]
    page.get_by_label("Search").fill("")
    assert ["Gold 0" in text for text in errors.all_inner_texts()] == [True, False]


def test_the_prior_is_blamed_only_where_it_decided(tmp_path, opened, page):
    candidates = [qb.Candidate("Bird", 0.6), qb.Candidate("Boat", 0.4)]
    post = qb.Post(id="1", kind="question", text="Heron")
    post.mentions = [qb.Mention(0, 5, "Boat", candidates=candidates)]
    dataset = qb.Dataset("birds", [qb.Thread(id="t", posts=[post])], {})
    qb.write_dataset(dataset, tmp_path / "d")
    qb.evaluate(tmp_path / "d", "prior", split="all", out=tmp_path / "e")
    assert '"the prior misled"' in (tmp_path / "e" / "errors.jsonl").read_text()

    def scored_mentions(**shares):
        opposite = {group: -share for group, share in shares.items()}
        ranked = [
            RankedCandidate("Bird", 0.9, 0.6, shares=shares),
            RankedCandidate("Boat", 0.1, 0.4, shares=opposite),
        ]
        link = Link(
            id="m", thread="t", post="1", start=0, end=5, text="Heron",
            entity="Bird", none_probability=0.0, candidates=ranked,
        )  # fmt: skip
        return ScoredMention(dataset.threads[0], post, post.mentions[0], link)

    cases = [
        scored_mentions(prior=0.1, context=0.9),
        scored_mentions(prior=0.9, context=0.1),
        scored_mentions(),
    ]
    write_jsonl(tmp_path / "e" / "errors.jsonl", mistakes(cases, dataset))
    opened(tmp_path / "e")
    rows = page.locator(".mistake")
    kinds = rows.locator("summary .note").all_inner_texts()
    assert kinds == ["(both wrong)", "(the prior misled)", "(both wrong)"]
    rows.first.locator("summary").click()
    assert "comes most from: context." in rows.first.inner_text()
    page.get_by_text("What the kinds and the columns mean").click()
    explained = page.locator(".legend dt:visible").all_inner_texts()
    assert explained == [
        "both wrong",
        "the prior misled",
        *rows.first.locator("th").all_inner_texts()[1:],
    ]


def test_the_mention_is_in_sight_and_back_keeps_the_filter(errors, page, tmp_path):
    page.get_by_label("Search").fill("marmalade")
    errors.locator("summary").click()
    in_sight = """() => {
        const mark = document.querySelector(".mistake mark"), box = mark.getBoundingClientRect();
        return document.elementFromPoint(box.x + 2, box.y + 2) === mark;
    }"""
    expect(errors.locator("mark")).to_be_in_viewport()
    assert page.evaluate(in_sight)
    (elsewhere := tmp_path / "elsewhere.html").write_text("<p>A post")
    page.goto(elsewhere.as_uri())
    page.go_back()
    assert page.get_by_label("Search").input_value() == "marmalade"
    assert page.inner_text("output") == "1 of 2 shown" and errors.locator("mark").is_visible()


def test_an_experiment_has_every_column_and_reads_on_a_phone_in_the_dark(
    tmp_path, tiny, opened, page
):
    qb.write_dataset(namesakes("answers", 20), tmp_path / "d")
    qb.experiment(
        tmp_path / "d",
        tmp_path / "x",
        studies=["aux"],
        folds=2,
        preset="light",
        encoder=tiny["bert"],
        epochs=1,
    )
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    opened(tmp_path / "x")
    lines = (tmp_path / "x" / "tables.md").read_text().splitlines()
    rows = [line for line in lines if line.startswith("| ") and "---" not in line]
    expected = [[cell.strip() for cell in row.split("|")[2:-1]] for row in rows]
    assert [row[1:] for row in cells(page)] == expected and expected[1][1] == ""
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    assert (
        page.evaluate("getComputedStyle(document.documentElement).backgroundColor")
        == "rgb(17, 24, 39)"
    )
    assert page.get_by_role("columnheader", name="Accuracy").last.bounding_box()["width"] > 60
    lines = """cells => cells.map(cell => {
        const range = document.createRange();
        range.selectNodeContents(cell);
        return range.getClientRects().length;
    })"""
    assert set(page.locator("td", has_text="[").evaluate_all(lines)) == {1}
    assert re.fullmatch(r"\d{4}-\d\d-\d\d", page.inner_text("time"))
