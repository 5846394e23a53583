"""Rate limiting for Flask, Django and any other WSGI application.

    def checks(environ):
        return {"rule": "api", "key": environ["REMOTE_ADDR"]}

    app.wsgi_app = RateLimit(app.wsgi_app, Client(), checks)
"""

from http import HTTPStatus


class RateLimit:
    """`checks(environ)` gives one check, a list of them, or None to let the request through uncounted."""

    def __init__(self, app, client, checks):
        self._app, self._client, self._checks = app, client, checks

    def __call__(self, environ, start_response):
        checks = self._checks(environ)
        if not checks:
            return self._app(environ, start_response)
        decision = environ["sluicegate.decision"] = self._client.check(checks)
        if decision["allowed"]:
            return self._run(environ, start_response, decision)
        status = HTTPStatus(decision["status"])
        start_response(f"{status.value} {status.phrase}", list(decision["headers"].items()))
        return [decision["body"].encode()]

    def _run(self, environ, start_response, decision):
        outcome = {}

        def start(status, headers, exc_info=None):
            outcome["status"] = int(status[:3])
            return start_response(status, [*headers, *decision["headers"].items()], exc_info)

        def settle():
            self._client.settle(decision, **outcome)

        try:
            return _Body(self._app(environ, start), settle)
        except BaseException:
            settle()
            raise


class _Body:
    """The server calls close() when the response has ended, or the client has left."""

    def __init__(self, chunks, on_close):
        self._chunks, self._on_close = chunks, on_close

    def __iter__(self):
        return iter(self._chunks)

    def close(self):
        try:
            if hasattr(self._chunks, "close"):
                self._chunks.close()
        finally:
            self._on_close()
