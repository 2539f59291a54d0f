"""Servers on loopback that stand in for an object store and for a web site."""

import re
import threading
from contextlib import contextmanager
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit


class Files(BaseHTTPRequestHandler):
    """It serves ranges of the files in the server's `folder`, and counts the bytes in `sent`. Once
    it has sent `healthy` bytes, its `fault` sets in: "cut", "stall", or a status."""

    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET(with_body=False)

    def do_GET(self, with_body=True):
        server, path = self.server, self.server.folder / unquote(urlsplit(self.path).path)[1:]
        start, stop = 0, (size := path.stat().st_size if path.is_file() else 0)
        if asked := re.fullmatch(r"bytes=(\d*)-(\d*)", self.headers.get("Range", "")):
            first, last = asked.groups()
            start = int(first) if first else max(stop - int(last), 0)
            stop = min(int(last) + 1, stop) if first and last else stop
        is_healthy = server.sent + (stop - start) * with_body < server.healthy
        fault = 404 if not path.is_file() else None if is_healthy else server.fault
        if fault == "stall":
            server.stopping.wait(5)
        if isinstance(fault, int) or fault == "stall":
            self.send_response(500 if fault == "stall" else fault)
            self.send_header("Content-Length", "0")
            self.end_headers()
            return
        self.send_response(206 if asked else 200)
        self.send_header("Content-Length", str(stop - start))
        self.send_header("Last-Modified", formatdate(path.stat().st_mtime, usegmt=True))
        if asked:
            self.send_header("Content-Range", f"bytes {start}-{stop - 1}/{size}")
        self.end_headers()
        if with_body:
            with path.open("rb") as file:
                file.seek(start)
                body = file.read((stop - start) // (2 if fault else 1))
            server.sent += len(body)
            self.wfile.write(body)
            self.close_connection = bool(fault)


@contextmanager
def web_site(folder):
    with ThreadingHTTPServer(("127.0.0.1", 0), Files) as server:
        server.folder, server.sent, server.fault, server.healthy = folder, 0, None, 0
        server.stopping, server.handle_error = threading.Event(), lambda *_: None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()


@contextmanager
def object_store():
    """The options that reach it, and a function that puts a folder's files in the bucket `shop`.
    With keys and a region given, no client looks anywhere else for them."""
    import boto3
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = "http://{}:{}".format(*server.get_host_and_port())
    keys = {"aws_access_key_id": "a-key-id", "aws_secret_access_key": "a-secret-key"}
    client = boto3.client("s3", endpoint_url=endpoint, region_name="us-east-1", **keys)
    client.create_bucket(Bucket="shop")

    def put(folder):
        for path in filter(lambda each: each.is_file(), folder.rglob("*")):
            key = path.relative_to(folder.parent).as_posix()
            client.put_object(Bucket="shop", Key=key, Body=path.read_bytes())
        return f"s3://shop/{folder.name}"

    place = {"aws_endpoint_url": endpoint, "aws_region": "us-east-1", "aws_allow_http": "true"}
    try:
        yield keys | place, put
    finally:
        client.close()
        server.stop()
