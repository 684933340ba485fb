"""Loopback servers: any site, one that speaks the Stack Exchange API, and a Discourse forum."""

import gzip
import html
import json
import random
import re
import threading
import time
from collections import defaultdict
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

SLOW_SECONDS = 1.2


class Site:
    """Serves `pages`: a path's value is a body, JSON, or (status, headers, body).

    With `flaky`, one request in five fails.
    """

    faults = ("429", "500", "slow", "cut")

    def __init__(self, pages=None, *, flaky=False):
        self.pages, self.flaky = pages or {}, flaky
        self.requests, self.headers, self.times = [], [], []
        self.rng = random.Random(1)

    def answer(self, path, query, fault):
        return self.pages.get(path, (404, {}, "not found"))

    def __enter__(self):
        site = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                with suppress(ConnectionError):
                    site.handle(self)

            do_POST = do_PATCH = do_DELETE = do_GET

            def log_message(self, *arguments):
                pass

        self.server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server.server_port}"
        threading.Thread(target=self.server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *exception):
        self.server.shutdown()
        self.server.server_close()

    def handle(self, request):
        self.requests.append(request.path)
        self.headers.append(request.headers)
        self.times.append(time.monotonic())
        fault = self.rng.choice(self.faults) if self.flaky and self.rng.random() < 0.2 else None
        parts = urlsplit(request.path)
        reply = self.answer(unquote(parts.path), parse_qs(parts.query), fault)
        if fault in ("429", "500"):
            reply = int(fault), {"Retry-After": "0"}, "try again"
        time.sleep(SLOW_SECONDS * (fault == "slow"))
        status, headers, body = reply if isinstance(reply, tuple) else (200, {}, reply)
        body = json.dumps(body) if isinstance(body, dict) else body
        body = body.encode() if isinstance(body, str) else body
        request.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            request.send_header(name, value)
        request.end_headers()
        request.wfile.write(body[: len(body) // 2] if fault == "cut" else body)


def _api_item(row):
    created = int(datetime.fromisoformat(row["CreationDate"]).replace(tzinfo=UTC).timestamp())
    owner = (
        {"user_id": int(row["OwnerUserId"])}
        if "OwnerUserId" in row
        else {"user_type": "does_not_exist"}
    )
    item = {
        "creation_date": created,
        "last_activity_date": created,
        "score": int(row.get("Score", 0)),
    }
    item |= {"body": row["Body"], "owner": owner, "content_license": row.get("ContentLicense")}
    if row["PostTypeId"] == "2":
        return item | {"answer_id": int(row["Id"]), "question_id": int(row["ParentId"])}
    return item | {
        "question_id": int(row["Id"]),
        "title": html.escape(row["Title"]),
        "tags": re.findall(r"[^<>|]+", row["Tags"]),
    }


class StackExchange(Site):
    """Serves a dump's rows. `basic` lacks /search and custom filters."""

    faults = (*Site.faults, "backoff")

    def __init__(self, rows, *, quota=10_000, basic=False, **options):
        super().__init__(**options)
        items = [_api_item(row) for row in rows if row["PostTypeId"] in ("1", "2")]
        self.questions = {item["question_id"]: item for item in items if "title" in item}
        self.answers = [item for item in items if "answer_id" in item]
        self.quota, self.basic = quota, basic
        counts = defaultdict(int)
        for answer in self.answers:
            counts[answer["question_id"]] += 1
        for key, question in self.questions.items():
            question["answer_count"] = counts[key]

    def _select(self, path, tags):
        if path in ("/questions", "/search"):
            match = any if path == "/search" else all
            return [q for q in self.questions.values() if match(tag in q["tags"] for tag in tags)]
        _, kind, ids, *rest = path.split("/")
        ids = set(map(int, ids.split(";")))
        assert len(ids) <= 100
        items = self.answers if rest == ["answers"] else self.questions.values()
        return [
            i
            for i in items
            if (i["owner"].get("user_id") if kind == "users" else i["question_id"]) in ids
        ]

    def answer(self, path, query, fault):
        query = {name: values[0] for name, values in query.items()}

        def error(number, name, message):
            return 400, {}, {"error_id": number, "error_name": name, "error_message": message}

        if self.quota <= 0:
            return error(
                502,
                "throttle_violation",
                "too many requests from this IP, more requests available in 75000 seconds",
            )
        self.quota -= 1
        if query.get("key", "good-key") != "good-key":
            return error(
                400, "bad_parameter", f"`key` {query['key']} doesn't match a known application"
            )
        if self.basic and path in ("/search", "/filters/create"):
            return error(404, "no_method", "no method found with this name")
        if path == "/filters/create":
            return {"items": [{"filter": "titles"}], "quota_remaining": self.quota}
        page, size = int(query.get("page", 1)), int(query.get("pagesize", 30))
        if page > 25:
            return error(403, "access_denied", "page above 25 requires a key")
        found = self._select(path, query["tagged"].split(";") if "tagged" in query else [])
        found = [
            i
            for i in found
            if int(query.get("fromdate", 0))
            <= i["creation_date"]
            <= int(query.get("todate", 2**40))
        ]
        found.sort(
            key=lambda item: (item["creation_date"], item.get("answer_id", item["question_id"])),
            reverse=True,
        )
        items = [dict(item) for item in found[(page - 1) * size : page * size]]
        for item in items:
            if query.get("filter") != "withbody":
                del item["body"]
            if query.get("filter") == "titles":
                item["title"] = self.questions[item["question_id"]]["title"]
        reply = {
            "items": items,
            "has_more": len(found) > page * size,
            "quota_remaining": self.quota,
        }
        reply |= {"backoff": 0.2} if fault == "backoff" else {}
        # Like a proxy, it sometimes drops the header that says that the body is compressed.
        return (
            200,
            {"Content-Encoding": "gzip"} if self.quota % 3 else {},
            gzip.compress(json.dumps(reply).encode(), 1),
        )


def generated_rows(questions, *, tags=12, users=30, answers=3, seed=0):
    """The rows of an invented dump, in which a few tags and users are far more common than most."""
    rng, rows = random.Random(seed), []

    def row(kind, **fields):
        created = datetime.fromtimestamp(1_600_000_000 + 3600 * len(rows), UTC).replace(tzinfo=None)
        rows.append(
            {
                "Id": str(len(rows) + 1),
                "PostTypeId": kind,
                "CreationDate": created.isoformat(),
                "Score": str(rng.randrange(5)),
                "Body": f"<p>Post {len(rows)} &amp; more.</p>",
                "OwnerUserId": str(int(users ** rng.random())),
                **fields,
            }
        )
        return rows[-1]["Id"]

    for number in range(questions):
        own_tags = dict.fromkeys(
            f"t{int(tags ** rng.random())}" for _ in range(rng.choice([1, 2, 3, 4]))
        )
        parent = row(
            "1", Title=f'Question "{number}"', Tags="".join(f"<{tag}>" for tag in own_tags)
        )
        for _ in range(rng.randrange(2 * answers + 1)):
            row("2", ParentId=parent)
    return rows


def posts_xml(rows, encoding="utf-8"):
    lines = (
        "  <row " + " ".join(f'{k}="{html.escape(v)}"' for k, v in row.items()) + " />"
        for row in rows
    )
    return "\r\n".join(
        [f'<?xml version="1.0" encoding="{encoding}"?>', "<posts>", *lines, "</posts>"]
    )


class Discourse(Site):
    """A forum under /forum, with a long thread, an untagged one, and a hidden profile in three."""

    def __init__(self, *, tag_objects=True, **options):
        super().__init__(**options)
        self.threads = {}
        for key in range(1, 9):
            tags = (
                []
                if key == 8
                else [{"id": 7, "name": "setup", "slug": "setup"} if tag_objects else "setup"]
            )
            length = {1: 45, 2: 3, 3: 3}.get(key, 2)
            posts = [self._post(key, number) for number in range(1, length + 1)]
            self.threads[key] = {
                "id": key,
                "title": f"Thread {key}",
                "tags": tags,
                "category_id": 3,
                "posts": posts,
            }

    @staticmethod
    def _post(thread, number):
        cooked = (
            f'<aside class="quote">Quoted</aside><p>Post {number} of {thread}</p><aside '
            'class="onebox">Preview</aside>'
        )
        name = ("asker", "helper", "shy")[min(number - 1, 1 + number % 2)]
        return {
            "id": 100 * thread + number,
            "post_number": number,
            "cooked": cooked,
            "username": name,
            "post_type": 3 if number == 44 else 1,
        }

    def _listing(self, threads, query):
        page = int(query.get("page", ["0"])[0])
        lines = [
            {k: v for k, v in t.items() if k != "posts"} | {"posts_count": len(t["posts"])}
            for t in threads
        ]
        more = {"more_topics_url": "/more"} if len(lines) > 5 * (page + 1) else {}
        return {"topic_list": {"topics": lines[5 * page : 5 * page + 5], **more}}

    def answer(self, path, query, fault):
        threads = list(self.threads.values())
        lists = {"/latest.json": threads, "/c/help/3.json": threads}
        tagged = [thread for thread in threads if thread["tags"]]
        lists |= {"/tag/7.json": tagged, "/tag/setup.json": tagged}
        route = path.removeprefix("/forum") if path.startswith("/forum/") else ""
        if route in lists:
            return self._listing(lists[route], query)
        if route == "/site.json":
            return {"categories": [{"id": 3, "name": "Help", "slug": "help"}]}
        if match := re.fullmatch(r"/t/(\d+)(/posts)?\.json", route):
            thread = self.threads[int(match[1])]
            posts = [
                p for p in thread["posts"] if not match[2] or str(p["id"]) in query["post_ids[]"]
            ][:20]
            return thread | {
                "post_stream": {"posts": posts, "stream": [p["id"] for p in thread["posts"]]}
            }
        if route == "/user_actions.json" and query["username"] != ["shy"]:
            actions = [
                {"topic_id": t["id"], "title": t["title"]}
                for t in threads
                for p in t["posts"]
                if [p["username"]] == query["username"]
                and (p["post_number"] == 1) == (query["filter"] == ["4"])
            ]
            return {"user_actions": actions[int(query["offset"][0]) :][:30]}
        return super().answer(path, query, fault)
