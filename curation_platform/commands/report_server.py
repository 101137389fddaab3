"""Serve the report, made anew whenever the results have changed."""

import threading
from functools import lru_cache
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from curation_platform.api import open_home
from curation_platform.errors import CurationError
from curation_platform.home import Home
from curation_platform.resources.locate import open_runtime


def serve_report(home: Home, host: str, port: int) -> int:
    """Until the process ends. Returns the port, which is a free one if 0 is given."""
    one_at_a_time = threading.Lock()

    @lru_cache(maxsize=1)
    def page(*state: str) -> bytes:
        return open_home(home.root).report().encode()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            # Another site can point its own name at this address, and must not get to read the documents.
            if self.headers.get("Host", "").partition(":")[0] not in (host, "localhost") or self.path != "/":
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            try:
                with one_at_a_time:
                    runtime = open_runtime(home)
                    body = page(runtime.project.model_dump_json(), *(one.fingerprint for one in runtime.store.heads()))
            except CurationError as error:
                self.send_error(HTTPStatus.CONFLICT, explain=str(error))
                return
            self.send_response(HTTPStatus.OK)
            self.send_header("Content-Type", "text/html; charset=utf-8")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *arguments: object) -> None: ...

    server = ThreadingHTTPServer((host, port), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port
