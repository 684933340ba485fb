"""The real Label Studio, started as `review serve` starts it, and reviewers who use its API."""

import copy
import os
import socket
import sqlite3
import subprocess
from contextlib import ExitStack, closing, contextmanager

import httpx
import psutil
from msgspec.structs import replace

import quorael_builder as qb
from annotation.studio.choices import choice_for
from annotation.studio.server import NO_TELEMETRY, install, read_login, wait_until_up

PASSWORD = "a-long-test-password-1"
_DATABASE = "label_studio.sqlite3"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Account:
    def __init__(self, http):
        self.http = http

    def call(self, method, path, **options):
        headers = {"X-CSRFToken": self.http.cookies.get("csrftoken") or ""}
        response = self.http.request(method, path, headers=headers, **options).raise_for_status()
        return response.json() if response.content else None

    def tasks(self, pushed):
        query = {"project": project_of(pushed), "fields": "all", "page_size": 5000}
        return sorted(
            self.call("GET", "/api/tasks", params=query)["tasks"], key=lambda task: task["id"]
        )

    def submit(self, task, changes=None, **fields):
        """Accept a task, with other choices for some words. A choice of None deletes the span."""
        body = {
            "result": corrected(task, changes),
            "parent_prediction": task["predictions"][0]["id"],
            "lead_time": 30,
        }
        return self.call("POST", f"/api/tasks/{task['id']}/annotations/", json=body | fields)


def project_of(pushed):
    return int(pushed.url.split("/")[-2])


def plain(workspace):
    """The same workspace, as it pushes to a server that qbuild does not run."""
    same = qb.Workspace(workspace.path)
    same.settings = replace(same.settings, review=replace(same.settings.review, screen="plain"))
    return same


def page(title):
    return choice_for("linked", title)


def corrected(task, changes=None):
    regions = []
    for region in task["predictions"][0]["result"]:
        if choice := (changes or {}).get(region["value"]["text"], region["value"]["labels"][0]):
            regions.append(region | {"value": region["value"] | {"labels": [choice]}})
    return regions


def added(task, words, choice, typed=None):
    """The results of marking the first occurrence of some words."""
    start = task["data"]["text"].index(words)
    span, common = (
        {"start": start, "end": start + len(words)},
        {"id": f"new{start}", "to_name": "text"},
    )
    results = [
        common
        | {
            "from_name": "new",
            "type": "labels",
            "value": span | {"text": words, "labels": [choice]},
        }
    ]
    if typed:
        results.append(
            common | {"from_name": "url", "type": "textarea", "value": span | {"text": [typed]}}
        )
    return results


class LabelStudio:
    def __init__(self, folder):
        self.workspace, self.port = qb.Workspace(folder), free_port()
        self.stack, self.accounts = ExitStack(), {}

    def __enter__(self):
        self.server = self.stack.enter_context(qb.review_server(self.workspace, port=self.port))
        self.url, self.token = (
            self.server.url,
            read_login(self.workspace.path / "label-studio").token,
        )
        headers = {"Authorization": f"Token {self.token}"}
        self.lead = Account(httpx.Client(base_url=self.url, headers=headers, timeout=300))
        return self

    def __exit__(self, *exception):
        self.stack.close()

    def kill(self):
        """End the server as a crash would. `restart` brings it back."""
        for child in psutil.Process().children():
            if f"--port {self.port}" in " ".join(child.cmdline()):
                child.kill()
        self.server.wait()

    def restart(self):
        self.__exit__()
        self.__enter__()

    def invited(self, email):
        """Sign up through the invitation link, as a member of the team would."""
        if email not in self.accounts:
            http = httpx.Client(base_url=self.url, timeout=60)
            http.get(self.server.invitation).raise_for_status()
            form = {
                "email": email,
                "password": PASSWORD,
                "csrfmiddlewaretoken": http.cookies["csrftoken"],
            }
            assert http.post(self.server.invitation, data=form).is_redirect
            self.accounts[email] = Account(http)
        return self.accounts[email]


@contextmanager
def stock_studio(folder, ours):
    """Label Studio as a team starts it themselves. A copy of our server's data saves a minute."""
    folder.mkdir()
    with closing(sqlite3.connect(ours.workspace.path / "label-studio" / _DATABASE)) as source:
        source.execute("VACUUM INTO ?", [str(folder / _DATABASE)])
    stock, port = copy.copy(ours), free_port()
    stock.url = f"http://127.0.0.1:{port}"
    headers = {"Authorization": f"Token {stock.token}"}
    stock.lead = Account(httpx.Client(base_url=stock.url, headers=headers, timeout=300))
    command = [install(), "start", "--no-browser", "--internal-host", "127.0.0.1"]
    command += ["--port", str(port), "--data-dir", folder]
    environment = {"PATH": os.environ["PATH"], "LABEL_STUDIO_BASE_DATA_DIR": folder, **NO_TELEMETRY}
    with (folder / "server.log").open("w") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        wait_until_up(process, stock.url, folder / "server.log")
        yield stock
    finally:
        process.terminate()
        process.wait()


if __name__ == "__main__":
    with qb.reporting():
        install()
