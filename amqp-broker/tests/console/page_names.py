"""Any name that the broker takes can be seen, found and used."""

import re

import pika
from harness import PageTest
from playwright.sync_api import expect

# Each name, and how the page shows it.
NAMES = {".": ".", "..": "..", "...": "...", " ": "␣", "%2e/#?+ é😀 ": "%2e/#?+ é😀␣"}


class Names(PageTest):
    def test_every_action_takes_odd_names(self):
        for name in NAMES:
            self.api("PUT", "vhosts", name)
        self.sign_in()
        for name, shown in NAMES.items():
            self.choose_vhost(name)
            self.use_everywhere(name, shown)
            self.assertEqual(self.api("GET", "queues", name), [])

    def use_everywhere(self, name, shown):
        self.visit("Exchanges")
        self.complete("New exchange", "Declare", name=name)
        self.visit("Queues")
        self.complete("New queue", "Declare", name=name)
        self.assertEqual(self.api("GET", "queues", name, name)["name"], name)
        self.open("Queues", shown)
        self.complete("Bind", "Bind", source=shown, routing_key=name)
        self.complete("Publish", "Publish", exchange=shown, routing_key=name, payload="hello")
        self.page.reload()
        expect(self.page.locator("summary .route")).to_have_text(shown)
        self.complete("Unbind", "Unbind")
        expect(self.page.get_by_text("No bindings")).to_be_visible()
        self.complete("Purge", "Purge")
        expect(self.page.get_by_text("No ready messages")).to_be_visible()
        self.complete("Delete", "Delete queue")
        expect(self.page.get_by_text("No queues yet")).to_be_visible()
        self.open("Exchanges", shown)
        self.complete("Delete", "Delete exchange")
        expect(self.page).to_have_title("Exchanges · amqp-broker")
        self.visit("Journeys")
        with self.page.expect_response(re.compile("search=.")) as found:
            self.page.get_by_role("searchbox").fill(name)
        self.assertEqual(len(found.value.json()), 1)

    def test_invisible_characters_show(self):
        names = {" a": "␣a", "a  b": "a␣␣b", "a b": "a b", "a\u00a0b": "a‹U+00A0›b", "a\u200b": "a‹U+200B›", "❤️": "❤️"}
        channel = self.channel()
        for name in names:
            channel.queue_declare(name, durable=True)
        channel.basic_publish("", " a", "hello", pika.BasicProperties(headers={"key ": "value\t"}))
        self.sign_in()
        for shown in names.values():
            expect(self.node(shown)).to_be_visible()
        self.open("Queues", "␣a")
        expect(self.page.locator(".inside")).to_contain_text("key␣value‹U+0009›")

    def test_the_filter_finds_a_space_and_puts_an_exact_name_first(self):
        channel = self.channel()
        for name in [" ", "a-job", "job"]:
            channel.queue_declare(name, durable=True)
        self.sign_in()
        self.visit("Queues")
        for text, found in {" ": ["␣"], "job": ["job", "a-job"], "␣": ["␣"]}.items():
            self.page.get_by_role("searchbox").fill(text)
            expect(self.page.locator("tbody .name")).to_have_text(found)
