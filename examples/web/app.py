"""Search as you type, with snippets and facets, over the demo's table. `make web` runs it."""

import contextlib
import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import psycopg
from psycopg.rows import dict_row

# bm25_highlight and bm25_snippet escape the text, so their results are safe as HTML.
HITS = """
    SELECT bm25_highlight(title, bm25_prefix(%(text)s, typos => 1)) AS title,
           bm25_snippet(body, bm25_prefix(%(text)s, typos => 1)) AS snippet,
           part
    FROM manual
    WHERE manual @@@ bm25_prefix(%(text)s, typos => 1) AND (%(part)s = '' OR part = %(part)s)
    ORDER BY manual <@> bm25_prefix(%(text)s, typos => 1)
    LIMIT 10
"""
FACETS = """
    SELECT part, count(*)
    FROM manual
    WHERE manual @@@ bm25_prefix(%(text)s, typos => 1)
    GROUP BY part
    ORDER BY count DESC, part
"""

database = psycopg.connect(autocommit=True, row_factory=dict_row)


def search(text: str, part: str) -> dict[str, Any]:
    parameters = {"text": text, "part": part}
    return {
        "hits": database.execute(HITS, parameters).fetchall(),
        "facets": database.execute(FACETS, parameters).fetchall(),
    }


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path == "/":
            self.reply("text/html", Path(__file__).with_name("index.html").read_bytes())
        elif url.path == "/search":
            form = dict(parse_qsl(url.query))
            try:
                results = search(form.get("text", ""), form.get("part", ""))
            except (psycopg.DataError, psycopg.errors.ProgramLimitExceeded) as error:
                self.send_error(400, explain=str(error))
            else:
                self.reply("application/json", json.dumps(results).encode())
        else:
            self.send_error(404)

    def reply(self, content_type: str, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", content_type)
        self.end_headers()
        self.wfile.write(body)


server = ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", "8025"))), Handler)
print(f"Open http://127.0.0.1:{server.server_port}/ and stop with Ctrl-C.", flush=True)
with contextlib.suppress(KeyboardInterrupt):
    server.serve_forever()
