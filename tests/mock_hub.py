"""The routes of Hugging Face's hub that downloads use, on loopback, with faults to order."""

import hashlib
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

REPOSITORY = "maker/tiny"
PAGE = 3  # entries in a page of the tree


def is_large(path):
    return path.endswith((".gguf", ".safetensors"))


def git_hash(data):
    return hashlib.sha1(b"blob %d\0" % len(data) + data).hexdigest()


def blob_name(path, data):
    return hashlib.sha256(data).hexdigest() if is_large(path) else git_hash(data)


@dataclass
class Answer:
    status: int = 200
    body: bytes = b""
    headers: dict = field(default_factory=dict)
    cut: int | None = None  # close the connection after this many bytes of the body


@dataclass
class Request:
    route: str  # revision, tree, resolve or storage
    path: str  # of a file
    headers: dict


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        answer = self.server.hub.answer(self.path, dict(self.headers))
        try:
            self.send_response(answer.status)
            for name, value in ({"Content-Length": len(answer.body)} | answer.headers).items():
                self.send_header(name, value)
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(answer.body[: answer.cut])
        except ConnectionError:
            pass  # the client gave up

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


class MockHub:
    """Serves `files` as REPOSITORY. Large files are redirected to a second server, as the hub's are to its storage.

    `fault(request, answer)` may change an answer, or return another.
    """

    def __init__(self):
        self.files = {}
        self.requests = []
        self.fault = lambda request, answer: None
        self.closing = threading.Event()
        self.servers = [ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2)]
        self.url, self.storage_url = (f"http://127.0.0.1:{server.server_port}" for server in self.servers)
        for server in self.servers:
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()

    def close(self):
        self.closing.set()
        for server in self.servers:
            server.shutdown()
            server.server_close()

    @property
    def commit(self):
        return git_hash(json.dumps(self.tree()).encode())

    def downloaded(self):
        return [request.path for request in self.requests if request.route == "resolve"]

    def tree(self):
        entries = [{"type": "directory", "path": "docs", "size": 0, "oid": git_hash(b"")}]
        for path, data in sorted(self.files.items()):
            entry = {"type": "file", "path": path, "size": len(data), "oid": git_hash(data)}
            if is_large(path):
                entry |= {"oid": git_hash(b"pointer"), "lfs": {"oid": blob_name(path, data), "size": len(data)}}
            entries.append(entry)
        return entries

    def answer(self, target, headers):
        url = urlsplit(target)
        words = unquote(url.path).split("/")[1:]
        if words[0] == "storage":
            request = Request("storage", "/".join(words[1:]), headers)
            answer = self.content(request)
        elif words[0] == "api":
            request = Request(words[4], "", headers)
            answer = self.listing("/".join(words[2:4]), request.route, url)
        else:
            request = Request(words[2], "/".join(words[4:]), headers)
            answer = self.resolve(request, url.path.split("/", 5)[5])
        self.requests.append(request)
        return self.fault(request, answer) or answer

    def listing(self, repository, route, url):
        if repository != REPOSITORY:
            return Answer(404, headers={"X-Error-Code": "RepoNotFound"})
        if route == "revision":
            return Answer(body=json.dumps({"id": REPOSITORY, "sha": self.commit}).encode())
        if route != "tree":
            return Answer(403)
        query = parse_qs(url.query)
        entries = [entry for entry in self.tree() if query.get("recursive") == ["true"] or "/" not in entry["path"]]
        start = int(query.get("cursor", [0])[0])
        answer = Answer(body=json.dumps(entries[start : start + PAGE]).encode())
        if start + PAGE < len(entries):
            # As a mirror passes it on: with a host that is not its own, and that has no such route.
            answer.headers["Link"] = f'<{self.storage_url}/storage?recursive=true&cursor={start + PAGE}>; rel="next"'
        return answer

    def resolve(self, request, quoted_path):
        if request.path not in self.files:
            return Answer(404, headers={"X-Error-Code": "EntryNotFound"})
        data = self.files[request.path]
        name = blob_name(request.path, data)
        if is_large(request.path):
            location = f"{self.storage_url}/storage/{quoted_path}"
            answer = Answer(302, b"Found", {"Location": location, "X-Linked-Etag": name, "X-Linked-Size": len(data)})
        else:
            answer = self.content(request)
        answer.headers |= {"X-Repo-Commit": self.commit, "ETag": f'"{name}"'}
        return answer

    def content(self, request):
        data = self.files[request.path]
        if "Range" not in request.headers:
            return Answer(body=data)
        first = int(request.headers["Range"].removeprefix("bytes=").removesuffix("-"))
        return Answer(206, data[first:], {"Content-Range": f"bytes {first}-{len(data) - 1}/{len(data)}"})
