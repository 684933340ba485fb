"""Generated threads in which one kind of auxiliary text alone tells two namesakes apart."""

import random

from db.records import Author, Candidate, Dataset, Entity, Mention, Post, Thread, Topic

FIELDS = {"athlete": "ball match league", "chemist": "acid salt metal"}
FILLER = "well now then maybe really quite often indeed surely perhaps".split()
NAMES = "abara belko corin dunya efrem fenna gorin halda".split()
VOCABULARY = [*FIELDS, *" ".join(FIELDS.values()).split(), *FILLER, *NAMES, "who", "is", "misc"]


def namesakes(kind, count=120, seed=0):
    """Each question comes twice, once for each namesake, so that without `kind` half are wrong."""
    rng = random.Random(seed)
    entities = {
        f"{name.title()} ({field})": Entity(
            f"{name.title()} ({field})", words, page_id=10 * at + len(words)
        )
        for at, name in enumerate(NAMES)
        for field, words in FIELDS.items()
    }
    threads = []
    for pair in range(count // 2):
        name = rng.choice(NAMES).title()
        question = f"Who is {name} {' '.join(rng.choices(FILLER, k=4))}"
        noise = {
            each: " ".join(rng.choices(FILLER, k=3)) for each in ("answers", "topics", "users")
        }
        titles = rng.sample([f"{name} ({field})" for field in FIELDS], 2)
        for field, words in FIELDS.items():
            texts = noise | {kind: " ".join(rng.sample(words.split(), 3))}
            key = f"{pair}-{field}"
            mention = Mention(
                7,
                7 + len(name),
                f"{name} ({field})",
                candidates=[Candidate(t, 0.5) for t in titles],
            )
            posts = [
                Post(
                    id=f"{key}/q",
                    kind="question",
                    text=f"{question} {texts.get('context', '')}".strip(),
                    author=Author(key, [texts["users"]]),
                    mentions=[mention],
                ),
                Post(id=f"{key}/a", kind="answer", text=texts["answers"]),
            ]
            split = ("train", "train", "train", "dev", "test")[pair % 5]
            threads.append(
                Thread(id=key, split=split, topics=[Topic("misc", [texts["topics"]])], posts=posts)
            )
    return Dataset(f"namesakes by {kind}", threads, entities)
