"""A publish that is not routed stays in its form, with the cause."""

from harness import PageTest
from playwright.sync_api import expect


class Unrouted(PageTest):
    def setUp(self):
        super().setUp()
        self.amqp = self.channel()
        self.amqp.exchange_declare("orders", "direct")
        self.amqp.queue_declare("billing", durable=True)
        self.amqp.queue_bind("billing", "orders", "placed")

    def open_form(self):
        self.sign_in()
        self.click("Publish")

    def test_a_wrong_key_shows_with_the_bindings_tried(self):
        self.open_form()
        reason = "no binding matched the message with key placed␣ from orders."
        alert = self.refused("Publish", reason, exchange="orders", routing_key="placed ", payload="hello")
        expect(alert.get_by_role("listitem")).to_have_text(["placed orders → queue billing"])
        expect(self.page.locator(".toast")).to_have_count(0)
        expect(self.page.get_by_label("Body")).to_have_value("hello")
        expect(self.submit("Publish", routing_key="placed")).to_have_count(0)

    def test_a_missing_queue_is_named(self):
        self.open_form()
        alert = self.refused("Publish", "no queue named Billing␣.", routing_key="Billing ")
        expect(alert).to_contain_text("Did you mean billing?")

    def test_a_full_queue_is_named_with_those_that_took_the_message(self):
        self.amqp.queue_declare("audit", durable=True, arguments={"x-max-length": 1, "x-overflow": "reject-publish"})
        self.amqp.queue_bind("audit", "orders", "placed")
        self.amqp.basic_publish("", "audit", "first")
        self.open_form()
        alert = self.refused("Publish", "did reach billing", exchange="orders", routing_key="placed")
        expect(alert).to_contain_text("the queue audit is full")
        self.refused("Publish", "no binding matched", routing_key="paid")
        self.refused("Publish", "the queue audit is full", exchange="(default)", routing_key="audit")

    def test_routes_through_other_exchanges_are_followed(self):
        self.amqp.exchange_declare("front", "topic", arguments={"alternate-exchange": "gone"})
        self.amqp.exchange_bind("orders", "front", "#")
        self.open_form()
        alert = self.refused("Publish", "no binding to a queue matched", exchange="front", routing_key="paid")
        expect(alert.get_by_role("listitem")).to_contain_text(["front → exchange orders", "orders → queue billing"])
        expect(alert).to_contain_text("The exchange gone does not exist")
        self.refused("Publish", "The exchange amq.fanout has no bindings", exchange="amq.fanout")
