"""Run by python.test.ts, with SERVICE_URL naming a service and DEAD_URL a port where nothing listens."""

import asyncio
import json
import os
import unittest
from wsgiref.util import setup_testing_defaults
from wsgiref.validate import validator

import sluicegate_asgi
import sluicegate_wsgi
from sluicegate_client import BadCall, Client

CLIENT = Client(os.environ["SERVICE_URL"], token="sesame", timeout=30)


class Behaviour:
    """What both kinds of middleware do. `serve` gives (status, headers, body), and calls `during` mid-response."""

    def get(self, rule, client=CLIENT, status=200, during=lambda: None):
        checks = rule and [{"rule": name, "key": self.id()} for name in rule.split()]
        return self.serve(client, lambda _: checks, status, during)

    def test_admits_and_then_refuses(self):
        status, headers, body = self.get("api")
        self.assertEqual((status, headers["ratelimit"], headers["x-app"], body), (200, '"api";r=0;t=60', "yes", b"Hello"))
        status, headers, body = self.get("api")
        self.assertEqual((status, headers["retry-after"], json.loads(body)["status"]), (429, "60", 429))
        self.assertEqual(self.get(None)[0], 200)

    def test_reports_the_status(self):
        statuses = [self.get("login", status=status)[0] for status in (200, 200, 401, 200)]
        self.assertEqual(statuses, [200, 200, 401, 429])

    def test_holds_a_slot_until_the_response_ends(self):
        meanwhile = []
        self.get("login exports", during=lambda: meanwhile.append(CLIENT.check({"rule": "exports", "key": self.id()})))
        self.assertFalse(meanwhile[0]["allowed"])
        self.assertEqual(self.get("exports")[0], 200)

    def test_frees_the_slot_of_an_application_that_fails(self):
        with self.assertRaises(ZeroDivisionError):
            self.get("exports", during=lambda: 1 / 0)
        self.assertEqual(self.get("exports")[0], 200)

    def test_fails_open_or_closed(self):
        for fail_open, status in ((True, 200), (False, 503)):
            with self.assertLogs("sluicegate"):
                self.assertEqual(self.get("api", Client(os.environ["DEAD_URL"], fail_open=fail_open))[0], status)

    def test_does_not_hide_a_wrong_call(self):
        with self.assertRaisesRegex(BadCall, "Did you mean api"):
            self.get("apis")


class Wsgi(Behaviour, unittest.TestCase):
    def serve(self, client, checks, status, during):
        def app(_environ, start_response):
            start_response(f"{status} Reason", [("content-type", "text/plain"), ("x-app", "yes")])
            yield b"Hel"
            during()
            yield b"lo"

        environ, started = {"QUERY_STRING": ""}, []
        setup_testing_defaults(environ)
        chunks = validator(sluicegate_wsgi.RateLimit(app, client, checks))(environ, lambda *args: started.extend(args))
        try:
            body = b"".join(chunks)
        finally:
            chunks.close()
        return int(started[0][:3]), dict(started[1]), body


class Asgi(Behaviour, unittest.TestCase):
    def serve(self, client, checks, status, during):
        async def app(_scope, _receive, send):
            await send({"type": "http.response.start", "status": status, "headers": [(b"x-app", b"yes")]})
            await send({"type": "http.response.body", "body": b"Hel", "more_body": True})
            during()
            await send({"type": "http.response.body", "body": b"lo"})

        sent = []

        async def send(message):
            sent.append(message)

        asyncio.run(sluicegate_asgi.RateLimit(app, client, checks)({"type": "http"}, None, send))
        headers = {name.decode(): value.decode() for name, value in sent[0]["headers"]}
        return sent[0]["status"], headers, b"".join(message["body"] for message in sent[1:])


unittest.main()
