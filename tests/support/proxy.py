"""A loopback reverse proxy, which can put a server under a path prefix and counts its requests."""

import httpx

from tests.support.sites import Site


def use_proxy(monkeypatch, proxy):
    """Set the environment as an office network does, with no exception for this machine."""
    for name, value in {"http_proxy": proxy.url, "all_proxy": proxy.url, "no_proxy": ""}.items():
        monkeypatch.setenv(name, value)
        monkeypatch.setenv(name.upper(), value)


class Proxy(Site):
    def __init__(self, target, prefix=""):
        super().__init__()
        self.target, self.prefix = target, prefix

    def handle(self, request):
        body = request.rfile.read(int(request.headers.get("Content-Length", 0)))
        self.requests.append(request.path)
        if not request.path.startswith(f"{self.prefix}/"):
            request.send_error(404)
            return
        url = self.target + request.path.removeprefix(self.prefix)
        try:
            reply = httpx.request(
                request.command, url, content=body, headers=dict(request.headers), timeout=120
            )
        except httpx.TransportError:
            request.send_error(502)
            return
        request.send_response(reply.status_code)
        request.send_header("Content-Type", reply.headers.get("Content-Type", "text/plain"))
        request.send_header("Content-Length", len(reply.content))
        request.end_headers()
        request.wfile.write(reply.content)
