"""Drives the console in headless Chromium, against a broker that it starts itself.

Usage: browser.py PATH_TO_AMQP_BROKER [unittest options]. Set CHROMIUM if `chromium` is not on the PATH.
"""

import functools
import http.server
import os
import re
import shutil
import subprocess
import sys
import threading
import unittest
import warnings

import pika
from playwright.sync_api import expect, sync_playwright

QUIET_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
MARKUP = "<img src=x onerror=alert(1)>\"'&/%#?+"
BINARY = sys.argv.pop(1) if len(sys.argv) > 1 else sys.exit(__doc__)


def setUpModule():
    global browser
    playwright = sync_playwright().start()
    unittest.addModuleCleanup(playwright.stop)
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or sys.exit("chromium is not on the PATH")
    browser = playwright.chromium.launch(executable_path=chromium, args=QUIET_FLAGS)
    unittest.addModuleCleanup(browser.close)
    expect.set_options(timeout=30_000)


class Console(unittest.TestCase):
    def setUp(self):
        warnings.simplefilter("ignore")
        command = [BINARY, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        self.broker = self.enterContext(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        )
        self.addCleanup(self.broker.terminate)
        amqp_address, self.url = (self.broker.stdout.readline().split()[-1] for _ in range(2))
        self.amqp_url = f"amqp://guest:guest@{amqp_address}/%2f"
        self.page = self.enterContext(browser.new_context(viewport={"width": 1440, "height": 900})).new_page()
        self.faults = []
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        self.page.on("console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text))
        self.page.goto(self.url)

    def tearDown(self):
        self.assertEqual(self.faults, [])

    def channel(self):
        parameters = pika.URLParameters(self.amqp_url)
        parameters.client_properties = {"connection_name": "checkout"}
        channel = pika.BlockingConnection(parameters).channel()
        channel.confirm_delivery()
        return channel

    def sign_in(self, password="guest"):
        self.page.get_by_label("User").fill("guest")
        self.page.get_by_label("Password").fill(password)
        self.click("Sign in")

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def visit(self, section):
        self.page.get_by_role("navigation").get_by_role("link", name=section).click()

    def submit(self, action, **fields):
        dialog = self.page.get_by_role("dialog")
        for name, value in fields.items():
            control = dialog.locator(f"[name={name}]")
            control.select_option(label=value) if control.evaluate("e => e.tagName") == "SELECT" else control.fill(
                value
            )
        dialog.get_by_role("button", name=action, exact=True).click()
        return dialog

    def complete(self, opener, action, **fields):
        self.click(opener)
        expect(self.submit(action, **fields)).to_have_count(0)

    def node(self, name):
        return self.page.locator(".node").filter(has=self.page.get_by_text(name, exact=True))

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

    def test_two_hundred_queues_fold_filter_and_sort(self):
        channel = self.channel()
        channel.exchange_declare("events", "direct")
        for number in range(200):
            channel.queue_declare(f"tenant-{number}", durable=True)
            channel.queue_bind(f"tenant-{number}", "events", str(number))
        channel.basic_publish("events", "150", "hello")
        self.sign_in()
        expect(self.node("196 more queues").locator(".depth")).to_have_text("1")
        self.page.get_by_role("searchbox").press_sequentially("tenant-150")
        expect(self.page.locator(".node .title")).to_have_text(["events", "tenant-150"])
        self.visit("Queues")
        expect(self.page.locator("tbody tr")).to_have_count(200)
        self.click("Ready")
        expect(self.page.locator("tbody .name").first).to_have_text("tenant-150")

    def test_a_large_group_is_drawn_in_part(self):
        channel = self.channel()
        channel.exchange_declare("events", "direct")
        for number in range(50):
            channel.queue_declare(f"q{number}.dead", durable=True)
            route = {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": f"q{number}.dead"}
            channel.queue_declare(f"q{number}", durable=True, arguments=route)
            channel.queue_bind(f"q{number}", "events")
        self.sign_in()
        expect(self.page.get_by_text("And 76 more queues and exchanges")).to_be_visible()
        expect(self.page.locator(".node")).to_have_count(25)
        self.page.get_by_role("searchbox").fill("q49")
        expect(self.page.locator(".node .title")).to_have_text(["events", "q49", "q49.dead"])

    def test_nodes_do_not_overlap_in_a_retry_loop(self):
        channel = self.channel()
        for name, dead_letters_to in [("work", "retry"), ("retry", "work"), ("audit", "missing")]:
            channel.exchange_declare(name, "fanout")
            channel.queue_declare(f"{name}.q", durable=True, arguments={"x-dead-letter-exchange": dead_letters_to})
            channel.queue_bind(f"{name}.q", name)
        channel.queue_bind("retry.q", "work")
        self.sign_in()
        expect(self.page.locator(".node")).to_have_count(7)
        expect(self.node("missing")).to_contain_text("messages are lost")
        boxes = [node.bounding_box() for node in self.page.locator(".node").all()]
        for index, a in enumerate(boxes):
            for b in boxes[:index]:
                self.assertTrue(abs(a["x"] - b["x"]) >= a["width"] or abs(a["y"] - b["y"]) >= a["height"], (a, b))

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


if __name__ == "__main__":
    unittest.main()
