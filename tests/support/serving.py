"""A workspace with a small catalogue, served on loopback."""

from contextlib import contextmanager

import httpx

import quorael_builder as qb
from tests.support.threads import write_rows

PRODUCTS = [
    {"id": "A-1", "title": "Zorbo Pump", "description": "moves water"},
    {"id": "A-2", "title": "Kettle", "description": "boils water"},
]


def list_products(workspace, products=PRODUCTS):
    workspace.path.mkdir(exist_ok=True)
    qb.import_entities(workspace, write_rows(workspace.path / "products.jsonl", products))
    return workspace


@contextmanager
def client_of(workspace, model="prior", detector="dictionary", **options):
    options.setdefault("token", False)
    with (
        qb.link_server(model, workspace=workspace, detector=detector, port=0, **options) as server,
        httpx.Client(base_url=server.url, timeout=60, trust_env=False) as client,
    ):
        yield client


def entities(reply):
    return [link["entity"] for link in reply.raise_for_status().json()["links"]]
