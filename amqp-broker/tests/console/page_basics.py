"""The login, everyday use, and what keeps the page safe."""

import functools
import http.server
import os
import re
import threading

import pika
from harness import PageTest
from playwright.sync_api import expect

MARKUP = "<img src=x onerror=alert(1)>\"'&/%#?+"


class Basics(PageTest):
    def test_the_login_is_checked_and_can_be_left(self):
        self.sign_in("wrong")
        expect(self.page.get_by_role("alert")).to_contain_text("password")
        self.sign_in()
        expect(self.page.get_by_text("Nothing is declared yet")).to_be_visible()
        self.click("Sign out")
        self.page.reload()
        expect(self.page.get_by_label("Password")).to_be_visible()

    def test_a_message_is_published_expired_followed_and_purged(self):
        self.sign_in()
        self.complete("New exchange", "Declare", name="orders", type="topic")
        self.visit("Queues")
        self.complete("New queue", "Declare", name="late")
        expect(self.page.get_by_role("link", name="late")).to_be_visible()
        self.complete("New queue", "Declare", name="unpaid", ttl="900000", dlx="(default)", key="late")
        self.page.get_by_role("link", name="unpaid").click()
        self.complete("Bind", "Bind", source="orders", routing_key="order.*")
        self.complete(
            "Publish",
            "Publish",
            exchange="orders",
            routing_key="order.placed",
            payload='{"id": 7}',
            headers='{"tenant": "acme"}',
        )
        self.visit("Overview")
        expect(self.node("unpaid").locator(".depth")).to_have_text("1")
        expect(self.page.locator(".edge.dead")).to_have_count(1)
        expect(self.page.locator(".key")).to_have_text("order.*")

        self.complete("Advance clock", "Advance", amount="16")
        expect(self.node("late").locator(".depth")).to_have_text("1")
        self.node("late").click()
        self.page.locator("summary").click()
        expect(self.page.locator(".inside pre")).to_have_text('{"id": 7}')
        expect(self.page.locator(".inside")).to_contain_text(re.compile("unpaid.*expired.*tenant.*acme"))
        self.page.get_by_role("link", name="Follow its journey").click()
        expect(self.page.locator(".timeline strong")).to_have_text(
            ["Published", "Queued", "Expired", "Dead-lettered", "Queued"]
        )

        self.page.locator(".timeline").get_by_role("link", name="late").click()
        self.complete("Purge", "Purge")
        expect(self.page.get_by_text("No ready messages")).to_be_visible()
        self.complete("Delete", "Delete queue")
        expect(self.page.locator("tbody .name")).to_have_text(["unpaid"])

    def test_a_refusal_stays_in_the_form(self):
        self.sign_in()
        self.click("New queue")
        dialog = self.submit("Declare", name="q", more="{")
        expect(dialog.get_by_role("alert")).to_contain_text("Other arguments")
        self.submit("Declare", more='{"x-max-priority": 999}')
        expect(dialog.get_by_role("alert")).to_contain_text("invalid arg 'x-max-priority'")

    def test_names_and_bodies_stay_text(self):
        channel = self.channel()
        channel.exchange_declare(MARKUP, "fanout")
        channel.queue_declare(MARKUP, durable=True)
        channel.queue_bind(MARKUP, MARKUP, MARKUP)
        headers = {MARKUP: MARKUP, "x-death": [MARKUP], "id": 2**62 + 1}
        channel.basic_publish(MARKUP, MARKUP, MARKUP, pika.BasicProperties(message_id=MARKUP, headers=headers))
        self.sign_in()
        for section in ["Journeys", "Exchanges", "Queues", "Overview"]:
            self.visit(section)
            expect(self.page).to_have_title(re.compile(section))
            expect(self.page.locator("main")).to_contain_text(MARKUP)
            expect(self.page.locator("main img")).to_have_count(0)
        self.page.locator(".node.queue").click()
        self.page.locator("summary").click()
        expect(self.page.locator(".inside pre")).to_have_text(MARKUP)
        expect(self.page.locator(".inside")).to_contain_text(str(2**62 + 1))
        expect(self.page.locator("main img")).to_have_count(0)
        self.complete("Unbind", "Unbind")
        expect(self.page.get_by_text("No bindings")).to_be_visible()

    def test_updates_keep_what_the_user_opened(self):
        channel = self.channel()
        channel.queue_declare("q", durable=True)
        channel.basic_publish("", "q", "first")
        self.page.goto(f"{self.url}/#/queues/q")
        self.sign_in()
        self.page.locator("summary").click()
        channel.basic_publish("", "q", "second")
        expect(self.page.locator("summary")).to_have_count(2)
        expect(self.page.locator("pre:visible")).to_have_text("first")
        self.click("Live")
        self.click("Paused")
        channel.basic_publish("", "q", "third")
        expect(self.page.locator("summary")).to_have_count(3)

    def test_connections_are_listed_closed_and_dropped(self):
        self.sign_in()
        self.visit("Connections")
        ways = [
            ("Close", "Close connection", pika.exceptions.ConnectionClosedByBroker),
            ("Drop all", "Drop all connections", pika.exceptions.StreamLostError),
        ]
        for opener, action, error in ways:
            channel = self.channel()
            channel.queue_declare("q", durable=True)
            channel.basic_consume("q", print, consumer_tag="worker")
            expect(self.page.get_by_role("row").filter(has_text="worker")).to_contain_text("checkout")
            self.complete(opener, action)
            self.assertRaises(error, channel.connection.sleep, 30)
            expect(self.page.get_by_text("No client is connected")).to_be_visible()

    def test_a_page_of_another_origin_cannot_use_the_api(self):
        handler = functools.partial(
            http.server.SimpleHTTPRequestHandler, directory=os.path.dirname(os.path.abspath(__file__))
        )
        handler.func.log_message = lambda *_: None
        server = self.enterContext(http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        self.addCleanup(server.shutdown)
        self.page.goto(f"http://127.0.0.1:{server.server_port}/")
        target = f"{self.url}/api/definitions/%2F"
        with self.page.expect_response(target) as posted:
            self.page.set_content(f'<form method="post" action="{target}"><button>Send</button></form>')
            self.click("Send")
        self.assertEqual(posted.value.status, 403)

    def test_a_stopped_broker_is_reported(self):
        self.sign_in()
        expect(self.page.get_by_text("Live", exact=True)).to_be_visible()
        self.broker.terminate()
        expect(self.page.get_by_role("alert")).to_contain_text("not answering")
