"""Journeys that end badly: refusals, a dead letter with no route, and a lost ack."""

import pika
from harness import PageTest
from playwright.sync_api import expect


class Journeys(PageTest):
    def setUp(self):
        super().setUp()
        self.add_user("app", "", "^own")
        self.sign_in()

    def open_journey(self, *texts):
        """Opens the first journey whose row has all the texts, and gives its steps."""
        self.visit("Journeys")
        rows = self.page.locator("tbody tr")
        for text in texts:
            rows = rows.filter(has_text=text)
        rows.first.get_by_role("link").first.click()
        return self.page.locator(".timeline li")

    def test_a_denied_publish_names_the_user_and_the_missing_right(self):
        with self.assertRaises(pika.exceptions.ChannelClosedByBroker):
            self.channel(user="app").basic_publish("amq.topic", "order.paid", "")
        steps = self.open_journey("amq.topic", "order.paid", "Denied")
        expect(steps.last).to_contain_text("Denied to app")
        expect(steps.last).to_contain_text("write access to exchange 'amq.topic'")

    def test_a_denied_declare_is_a_journey_with_no_message(self):
        with self.assertRaises(pika.exceptions.ChannelClosedByBroker):
            self.channel(user="app").queue_declare("payroll", durable=True)
        steps = self.open_journey("no message", "Denied")
        expect(steps).to_contain_text(["configure access to queue 'payroll'"])
        expect(self.page.locator("h1 .title")).to_contain_text("Operation")

    def test_a_dead_letter_with_no_route_is_counted_and_names_its_exchange(self):
        channel = self.channel()
        channel.exchange_declare("graveyard")
        channel.queue_declare("orders", durable=True, arguments={"x-dead-letter-exchange": "graveyard"})
        channel.basic_publish("", "orders", "")
        channel.basic_reject(channel.basic_get("orders")[0].delivery_tag, requeue=False)
        expect(self.page.locator(".tile").filter(has_text="Dead-lettered")).to_contain_text("1 unroutable · 0 dropped")
        steps = self.open_journey("Unroutable from graveyard")
        expect(steps.last).to_contain_text("Unroutable from graveyard with key orders")

    def test_an_ack_that_a_quorum_queue_lost_is_explained(self):
        channel = self.channel()
        channel.queue_declare("jobs", durable=True, arguments={"x-queue-type": "quorum"})
        for _ in range(90):
            channel.basic_publish("", "jobs", "")
        tags = [channel.basic_get("jobs")[0].delivery_tag for _ in range(90)]
        # The blocking channel would wait after each ack. The one under it sends them all together with the close.
        for tag in tags:
            channel._impl.basic_ack(tag)
        channel.close()
        steps = self.open_journey("Requeued")
        expect(steps.filter(has_text="Ack lost")).to_contain_text("in jobs: the channel closed")
