"""Reaching a Label Studio: tokens, path prefixes, and a hosted server's limits."""

import json
import re

import httpx
import pytest

import quorael_builder as qb
from tests.support.proxy import Proxy, use_proxy
from tests.support.sites import Site


def test_a_personal_token_works_under_a_path_prefix(crawled, label_studio, monkeypatch):
    token = label_studio.invited("token@example.org").call("POST", "/api/token/")["token"]
    qb.prefill(crawled, detector="dictionary")
    with Proxy(label_studio.url, prefix="/studio") as proxy:
        monkeypatch.setenv("LABEL_STUDIO_URL", f"{proxy.url}/studio/")
        monkeypatch.setenv("LABEL_STUDIO_API_KEY", token)
        pushed = qb.push(crawled)
        label_studio.lead.submit(label_studio.lead.tasks(pushed)[0])
        assert (pushed.sent, qb.pull(crawled).reviews) == (3, 1)


def test_a_wrong_token_and_a_dead_server_are_explained(crawled, label_studio, monkeypatch):
    qb.prefill(crawled, detector="dictionary")
    monkeypatch.setenv("LABEL_STUDIO_API_KEY", "wrong-secret")
    with pytest.raises(qb.QbuildError, match="refused the token") as refusal:
        qb.push(crawled)
    assert "wrong-secret" not in str(refusal.value)
    with Proxy(label_studio.url) as gone:
        monkeypatch.setenv("LABEL_STUDIO_URL", gone.url)
    with pytest.raises(qb.QbuildError, match="cannot be reached"):
        qb.push(crawled)
    assert qb.status(crawled).threads_pushed == 0


def test_the_server_wants_an_invitation_and_its_own_port(label_studio, workspace):
    with httpx.Client(base_url=label_studio.url) as http:
        http.get("/user/login/")
        form = {
            "email": "x@example.org",
            "password": "long-enough-1",
            "csrfmiddlewaretoken": http.cookies["csrftoken"],
        }
        assert http.post("/user/signup/", data=form).status_code == 403
    with (
        pytest.raises(qb.QbuildError, match="another --port"),
        qb.review_server(workspace, port=label_studio.port),
    ):
        pass


def test_a_local_server_is_not_reached_through_the_proxy(crawled, label_studio, monkeypatch):
    qb.prefill(crawled, detector="dictionary")
    with Site() as proxy:
        use_proxy(monkeypatch, proxy)
        assert (qb.push(crawled).sent, qb.pull(crawled).reviews, proxy.requests) == (3, 0, [])


class Hosted(Proxy):
    """A server that caps its pages, limits its rate, and imports in the background."""

    held = None

    def handle(self, request):
        if self.rng.random() < 0.3:
            request.rfile.read(int(request.headers.get("Content-Length", 0)))
            return self.reply(request, 429, {})
        if re.search(r"/import\b", request.path):
            body = request.rfile.read(int(request.headers["Content-Length"]))
            self.held = [request.path, body, dict(request.headers), "in_progress"]
            return self.reply(request, 201, {"import": 5})
        if "/imports/5" in request.path:
            path, body, headers, status = self.held
            if status == "completed":
                httpx.post(self.target + path, content=body, headers=headers, timeout=120)
            self.held[3] = "completed"
            return self.reply(request, 200, {"id": 5, "status": status})
        request.path = request.path.replace("page_size=500", "page_size=2")
        return super().handle(request)

    @staticmethod
    def reply(request, status, content):
        request.send_response(status)
        request.send_header("Retry-After", "0")
        request.send_header("Content-Length", len(body := json.dumps(content).encode()))
        request.end_headers()
        request.wfile.write(body)


def test_short_pages_rate_limits_and_background_imports(crawled, label_studio, monkeypatch):
    qb.prefill(crawled, detector="dictionary")
    with Hosted(label_studio.url) as hosted:
        monkeypatch.setenv("LABEL_STUDIO_URL", hosted.url)
        first, again = qb.push(crawled), qb.push(crawled)
        tasks = label_studio.lead.tasks(first)
        assert (first.sent, again.sent, len(tasks)) == (3, 0, 3)
        for task in tasks:
            label_studio.lead.submit(task)
        assert qb.pull(crawled).reviews == 3
