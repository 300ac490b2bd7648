"""Deliveries, as the Standard Webhooks library checks them."""

import queue
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from standardwebhooks import Webhook, WebhookVerificationError

from harness import TIMEOUT


def test_a_delivery_is_signed_with_the_secret_and_with_no_other(stack):
    posts = queue.Queue()

    class Endpoint(BaseHTTPRequestHandler):
        def do_POST(self):
            posts.put((self.rfile.read(int(self.headers["content-length"])), dict(self.headers)))
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Endpoint) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        new = {"name": "bot", "url": f"http://127.0.0.1:{server.server_port}/", "types": ["turn.ended"]}
        old_secret = stack.api.call("webhooks:put", new)["secret"]
        secret = stack.api.call("webhooks:put", {**new, "rotateSecret": True})["secret"]
        stack.api.create_session().ask("say Grüße ✓")
        body, headers = posts.get(timeout=TIMEOUT)
        stack.api.call("webhooks:delete", "bot")
        server.shutdown()

    assert Webhook(secret).verify(body, headers)["data"]["finalText"] == "Grüße ✓"
    with pytest.raises(WebhookVerificationError):
        Webhook(old_secret).verify(body, headers)
