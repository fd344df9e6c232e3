"""The page while it is paused, or while the broker hangs."""

import signal

from harness import PageTest
from playwright.sync_api import expect


class Updates(PageTest):
    def setUp(self):
        super().setUp()
        self.amqp = self.channel()
        self.amqp.exchange_declare("events")
        self.amqp.queue_declare("q", durable=True)
        self.publish(2)
        self.dialog = self.page.get_by_role("dialog")
        self.sign_in()

    def publish(self, count):
        for _ in range(count):
            self.amqp.basic_publish("", "q", "hello")

    def pause(self):
        with self.page.expect_response("**/api/console/state*"):
            self.click("Live")

    def hang(self):
        self.broker.send_signal(signal.SIGSTOP)
        self.addCleanup(self.broker.send_signal, signal.SIGCONT)

    def test_purge_and_delete_count_afresh(self):
        self.open("Queues", "q")
        self.pause()
        self.publish(10)
        self.click("Purge")
        expect(self.dialog).to_contain_text("12 ready messages")
        self.publish(1)
        expect(self.dialog).to_contain_text("13 ready messages")
        self.click("Cancel")
        self.click("Delete")
        expect(self.dialog).to_contain_text("13 messages")

    def test_other_removals_count_afresh(self):
        self.open("Exchanges", "events")
        self.pause()
        self.amqp.queue_bind("q", "events")
        self.click("Delete")
        expect(self.dialog).to_contain_text("1 binding.")
        self.click("Cancel")
        self.visit("Connections")
        self.amqp.basic_get("q")
        self.click("Close")
        expect(self.dialog).to_contain_text("1 unacknowledged message")
        self.click("Cancel")
        self.channel()
        self.click("Drop all")
        expect(self.dialog).to_contain_text("2 connections")

    def test_journeys_are_searched_while_paused(self):
        self.amqp.basic_publish("events", "needle", "hello")
        self.visit("Journeys")
        self.pause()
        self.page.get_by_role("searchbox").press_sequentially("needle")
        expect(self.page.locator("tbody code")).to_have_text(["needle"])
        self.page.get_by_role("searchbox").clear()
        expect(self.page.locator("tbody tr")).to_have_count(3)

    def test_the_page_says_that_it_waits(self):
        self.visit("Queues")
        self.hang()
        expect(self.page.locator(".live")).to_have_text("Waiting")
        expect(self.page.get_by_role("alert")).to_contain_text("Waiting for the broker")
        self.broker.send_signal(signal.SIGCONT)
        expect(self.page.locator(".live")).to_have_text("Live")
        expect(self.page.get_by_role("alert")).to_have_count(0)

    def test_dialogs_say_that_they_wait(self):
        self.open("Queues", "q")
        self.hang()
        self.click("Purge")
        expect(self.dialog).to_contain_text("Waiting for the broker")
        expect(self.dialog.get_by_role("button", name="Purge")).to_be_disabled()
        self.click("Cancel")
        self.click("Publish here")
        expect(self.submit("Publish")).to_contain_text("Waiting for the broker")
        self.broker.send_signal(signal.SIGCONT)
        expect(self.dialog).to_have_count(0)
