"""urllib, set up to follow no redirect and to return a response whatever its status."""

import ssl
from contextlib import suppress
from http.client import HTTPConnection, HTTPResponse, HTTPSConnection
from typing import Any
from urllib.parse import SplitResult
from urllib.request import HTTPHandler, HTTPSHandler, OpenerDirector, ProxyHandler, Request, UnknownHandler

LOOPBACK = ("localhost", "127.0.0.1", "::1")


def opener_for(url: SplitResult) -> OpenerDirector:
    # It has no handler of redirects, which would carry the token to wherever they lead.
    opener = OpenerDirector()
    opener.add_handler(PlainHandler())
    opener.add_handler(UnknownHandler())
    if url.scheme == "https":
        opener.add_handler(TlsHandler())
    if url.hostname not in LOOPBACK:
        opener.add_handler(ProxyHandler())
    return opener


class PlainConnection(HTTPConnection):
    def request(self, *arguments: Any, **options: Any) -> None:
        self.connect()
        # A gateway that refuses a large body hangs up before all of it is sent. Its answer says why.
        with suppress(BrokenPipeError, ConnectionResetError, ssl.SSLEOFError):
            super().request(*arguments, **options)


class TlsConnection(PlainConnection, HTTPSConnection):
    pass


class PlainHandler(HTTPHandler):
    def http_open(self, request: Request) -> HTTPResponse:
        return self.do_open(PlainConnection, request)


class TlsHandler(HTTPSHandler):
    def __init__(self) -> None:
        self._tls = ssl.create_default_context()
        super().__init__(context=self._tls)

    def https_open(self, request: Request) -> HTTPResponse:
        return self.do_open(TlsConnection, request, context=self._tls)
