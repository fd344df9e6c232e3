"""Messages that wait in amqp-rabbit's delay ladders, and in delayed exchanges."""

import re
import time

import pika
from harness import PageTest
from playwright.sync_api import expect

MINUTE = 60_000
MARKUP = "<img src=x onerror=alert(1)>"


class Delays(PageTest):
    def setUp(self):
        super().setUp()
        self.amqp = self.channel()
        self.declare_levels("shop.delay.level.", "shop.delay.exits")
        self.amqp.exchange_declare("shop.delay.direct", "direct")
        for queue in ["shop.delay.dlq", "shop.delay.copies", "shop.delay.reports"]:
            self.amqp.queue_declare(queue, durable=True)
        self.amqp.queue_bind("shop.delay.dlq", "shop.delay.direct")

    def declare_levels(self, prefix, below):
        self.amqp.exchange_declare(below, "headers")
        for number in range(20):
            name = f"{prefix}{number:02}"
            self.amqp.exchange_declare(name, "headers", arguments={"alternate-exchange": below})
            arguments = {"x-queue-type": "quorum", "x-message-ttl": 10 << number, "x-dead-letter-exchange": below}
            self.amqp.queue_declare(name, durable=True, arguments=arguments)
            self.amqp.queue_bind(name, name, "", {f"amqp-rabbit-delay-{number:02}": True})
            below = name

    def delay(self, body, minutes, prefix="shop.delay.level.", **label):
        """Sends as a template does, with 50 s more, so that the page shows `minutes` for that long."""
        wait = minutes * MINUTE + 50_000
        ticks = wait // 10
        if prefix.endswith("level."):
            label.setdefault("due", int(time.time() * 1000) + wait)
        label |= {f"{bit:02}": True for bit in range(32) if ticks >> bit & 1}
        headers = {f"amqp-rabbit-delay-{name}": value for name, value in label.items()}
        level = f"{prefix}{ticks.bit_length() - 1:02}"
        self.amqp.basic_publish(level, "on the way", body, pika.BasicProperties(headers=headers))

    def expect_waiting(self, *rows):
        """Each row is a due time, a destination and a body."""
        for index, part in enumerate([".due", ".destination", ".preview"]):
            texts = [re.compile(rf"^{row[0]}( \d+ s)?$") if index == 0 else row[index] for row in rows]
            expect(self.page.locator(f".message summary {part}")).to_have_text(texts)

    def test_the_picture_folds_a_ladder_and_leads_to_all_that_waits(self):
        self.declare_levels("amqp-rabbit.delay.", "amqp-rabbit.delay.due")
        self.amqp.exchange_declare("later", "x-delayed-message", arguments={"x-delayed-type": "direct"})
        self.delay("third", 20, exchange="orders", key="order.expired")
        self.delay("second", 14, queue=MARKUP, key=MARKUP)
        self.delay("first format", 17, prefix="amqp-rabbit.delay.", exchange="orders")
        self.amqp.basic_publish("later", "ring", "first", pika.BasicProperties(headers={"x-delay": 230_000}))
        self.amqp.basic_publish("", "shop.delay.copies", "delivered")
        self.amqp.basic_publish("", "shop.delay.dlq", "parked")
        self.sign_in()

        names = ["Delay queues", "shop.delay.dlq", "Delay queues", "later", "shop.delay.reports"]
        expect(self.page.locator(".node .title")).to_have_text(names)
        expect(self.node("shop.delay.dlq").locator(".depth")).to_have_text("1")
        ladder = self.node("Delay queues").filter(has_text="shop.delay")
        expect(ladder.locator(".depth")).to_have_text("2")
        ladder.click()
        self.expect_waiting(
            ("in 3 min", "later with key ring", "first"),
            ("in 14 min", f"queue {MARKUP}", "second"),
            ("in 17 min", "orders with key on the way", "first format"),
            ("in 20 min", "orders with key order.expired", "third"),
        )
        expect(self.page.locator("main img")).to_have_count(0)

    def test_due_times_follow_the_brokers_clock(self):
        self.delay("before", 14, queue="work")
        self.api("POST", "control", "advance", body={"milliseconds": 12 * MINUTE})
        self.delay("after", 5, queue="work")
        self.delay("refused", 1, queue="full", due=int(time.time() * 1000) - MINUTE)
        self.sign_in()
        self.visit("Delays")
        self.expect_waiting(
            ("overdue by 13 min", "queue full", "refused"),
            ("in 2 min", "queue work", "before"),
            ("in 5 min", "queue work", "after"),
        )

    def test_a_level_shows_its_own_and_leads_to_the_rest(self):
        self.delay("near", 14, queue="work")
        self.delay("far", 25, queue="work")
        self.sign_in()
        self.open("Queues", "shop.delay.level.16")
        self.expect_waiting(("in 14 min", "queue work", "near"))
        self.page.get_by_role("link", name="All waiting messages").click()
        self.expect_waiting(("in 14 min", "queue work", "near"), ("in 25 min", "queue work", "far"))

    def test_a_long_list_keeps_the_soonest_and_the_filter_finds_the_rest(self):
        for _ in range(110):
            self.delay("many", 20, queue="work")
        self.delay("soonest", 14, queue="work")
        self.delay("absurd", 14, queue="Audit", due=2**63 - 1)
        self.sign_in()
        self.visit("Delays")
        expect(self.card("Waiting messages")).to_contain_text("The first 100 of 112")
        expect(self.page.locator(".preview")).to_have_text(["soonest"] + ["many"] * 99)
        self.page.get_by_role("searchbox").fill("audit")
        expect(self.page.locator(".preview")).to_have_text(["absurd"])

    def test_a_user_sees_only_what_it_may_read(self):
        self.amqp.exchange_declare("later", "x-delayed-message", arguments={"x-delayed-type": "direct"})
        self.amqp.basic_publish("later", "ring", "secret", pika.BasicProperties(headers={"x-delay": 230_000}))
        self.delay("open", 14, queue="work")
        self.delay("secret", 25, queue="work")
        self.add_user("clerk", "management", r"level\.16$")
        self.sign_in("clerk", "clerk")
        self.visit("Delays")
        self.expect_waiting(("in 14 min", "queue work", "open"))
        expect(self.card("Waiting messages")).to_contain_text("2 more where you may not read")

    def test_a_journey_shows_the_levels_as_one_step(self):
        self.delay("waiting", 14, queue="work")
        self.api("POST", "control", "advance", body={"milliseconds": 12 * MINUTE})
        self.sign_in()
        self.visit("Delays")
        self.page.locator(".message .due").click()
        self.page.get_by_role("link", name="Follow its journey").click()
        expect(self.page.locator(".timeline strong")).to_have_text(["Published", "Delayed"])
