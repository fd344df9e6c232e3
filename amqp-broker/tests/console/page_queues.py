"""A queue's settings in force, and streams."""

from harness import PageTest
from playwright.sync_api import expect


class Queues(PageTest):
    def test_each_setting_in_force_names_its_source(self):
        own = {"max-length": 50, "message-ttl": 900, "dead-letter-exchange": "dead"}
        self.api("PUT", "policies", "/", "own", body={"pattern": "^orders", "definition": own})
        self.api("PUT", "operator-policies", "/", "cap", body={"pattern": ".*", "definition": {"max-length": 9}})
        self.channel().queue_declare("orders", durable=True, arguments={"x-message-ttl": 500})
        self.sign_in()
        self.open("Queues", "orders")
        setting = lambda key: self.rows("In force").filter(has_text=key)
        expect(setting("message-ttl")).to_have_text("message-ttl500argument")
        expect(setting("dead-letter-exchange")).to_contain_text("policy own")
        expect(setting("max-length")).to_have_text("max-length9operator policy cap")
        self.api("DELETE", "operator-policies", "/", "cap")
        expect(setting("max-length")).to_have_text("max-length50policy own")

    def test_a_stream_shows_its_messages_and_has_no_purge(self):
        self.sign_in()
        self.visit("Queues")
        self.complete("New queue", "Declare", name="log", type="Stream")
        self.open("Queues", "log")
        expect(self.page.locator("h1 .badge").first).to_have_text("stream")
        self.complete("Publish here", "Publish", payload="first entry")
        expect(self.page.locator("summary")).to_contain_text("first entry")
        expect(self.page.get_by_role("button", name="Purge")).to_have_count(0)
        self.complete("Delete", "Delete queue")
        self.assertEqual(self.api("GET", "queues"), [])
