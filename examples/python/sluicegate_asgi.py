"""Rate limiting for FastAPI, Starlette and any other ASGI application on asyncio.

    def checks(scope):
        return {"rule": "api", "key": scope["client"][0]}

    app.add_middleware(RateLimit, client=Client(), checks=checks)
"""

import asyncio


class RateLimit:
    """`checks(scope)` gives one check, a list of them, or None to let the request through uncounted."""

    def __init__(self, app, client, checks):
        self._app, self._client, self._checks = app, client, checks

    async def __call__(self, scope, receive, send):
        checks = self._checks(scope) if scope["type"] == "http" else None
        if not checks:
            return await self._app(scope, receive, send)
        decision = await asyncio.to_thread(self._client.check, checks)
        headers = [(name.encode(), value.encode()) for name, value in decision["headers"].items()]
        if not decision["allowed"]:
            await send({"type": "http.response.start", "status": decision["status"], "headers": headers})
            return await send({"type": "http.response.body", "body": decision["body"].encode()})

        outcome = {}

        async def send_with_headers(message):
            if message["type"] == "http.response.start":
                outcome["status"] = message["status"]
                message = {**message, "headers": [*message.get("headers", []), *headers]}
            await send(message)

        try:
            await self._app({**scope, "sluicegate.decision": decision}, receive, send_with_headers)
        finally:
            if "receipt" in decision or "receipts" in decision:
                await asyncio.to_thread(self._client.settle, decision, **outcome)
