"""What is typed into a form arrives unchanged, or is refused by name."""

from harness import PageTest
from playwright.sync_api import expect

BIG = 2**53 + 1


class Forms(PageTest):
    def setUp(self):
        super().setUp()
        self.amqp = self.channel()
        self.amqp.exchange_declare("events", "headers")
        self.amqp.queue_declare("q", durable=True)
        self.sign_in()
        self.open("Queues", "q")

    def fact(self, name):
        return self.page.locator(f"dt:text-is('{name}') + dd")

    def first_properties(self):
        request = {"count": 1, "ackmode": "ack_requeue_true", "encoding": "auto"}
        return self.api("POST", "queues", "/", "q", "get", body=request)[0]["properties"]

    def test_numbers_in_a_message_stay_exact(self):
        headers = f'{{"id": {BIG}, "float": 1.0, "int": 1, "text": "1", "list": [-{BIG}, 2.0]}}'
        self.complete("Publish here", "Publish", headers=headers, properties=f'{{"timestamp": {BIG}}}')
        self.page.locator("summary").click()
        shown = {"id": BIG, "float": "1.0", "int": 1, "text": '"1"', "list": f"[-{BIG},2.0]", "timestamp": BIG}
        for name, text in shown.items():
            expect(self.fact(name)).to_have_text(str(text))
        stored = self.first_properties()["headers"]
        self.assertEqual(repr([stored["id"], stored["float"], stored["int"]]), f"[{BIG}, 1.0, 1]")

    def test_bindings_that_differ_by_a_digit_are_made_and_removed_apart(self):
        numbers = [str(BIG), str(BIG - 1), "1.0", "1"]
        for number in numbers:
            self.complete("Bind", "Bind", source="events", more=f'{{"id": {number}}}')
        expect(self.page.locator("td code")).to_have_count(4)
        while numbers:
            row = self.page.get_by_role("row").filter(has=self.page.get_by_text(f"id={numbers.pop(0)}", exact=True))
            row.get_by_role("button").click()
            expect(self.submit("Unbind")).to_have_count(0)
            expect(self.page.locator("td code")).to_have_count(len(numbers))
            left = self.api("GET", "bindings", "/", "e", "events", "q", "q")
            self.assertCountEqual([repr(binding["arguments"]["id"]) for binding in left], numbers)

    def test_numbers_in_a_declaration_stay_exact(self):
        self.visit("Queues")
        self.complete("New queue", "Declare", name="long", length=str(BIG), more='{"weight": 2.0}')
        self.open("Queues", "long")
        expect(self.fact("x-max-length")).to_have_text(str(BIG))
        expect(self.fact("weight")).to_have_text("2.0")

    def test_a_number_that_would_change_is_refused(self):
        self.click("Publish here")
        for number in [str(2**63), str(10**20), str(-(2**63) - 1), f"{BIG}.0", "1e400", "1e-400"]:
            self.refused("Publish", f'Headers: "id" is {number}, which', headers=f'{{"id": {number}}}')

    def test_a_property_that_would_be_lost_is_refused(self):
        self.click("Publish here")
        cases = {
            '{"replyTo": "a"}': '"replyTo" is not a property. Write "reply_to".',
            '{"tenant": "a"}': '"tenant" is not a property. Put it under Headers',
            '{"type": "a", "type": "b"}': '"type" is there twice',
            '{"type": null}': '"type" is null',
            '{"type": 5}': '"type" must be a string',
            '{"priority": 256}': '"priority" must be a whole number',
            '{"message_id": "b"}': '"message_id" is "b" here and "a" in its own field',
            '{"headers": {"k": 2}}': '"k" is 2 here and 1 in its own field',
        }
        for properties, reason in cases.items():
            self.refused("Publish", reason, message_id="a", headers='{"k": 1}', properties=properties)
        self.assertEqual(self.api("GET", "queues", "/", "q")["messages"], 0)

    def test_headers_from_both_fields_are_merged(self):
        others = '{"headers": {"b": {"a": 2}}, "content_type": "text/plain"}'
        self.complete("Publish here", "Publish", headers='{"a": 1}', properties=others)
        expected = {"headers": {"a": 1, "b": {"a": 2}}, "content_type": "text/plain", "delivery_mode": 2}
        self.assertEqual(self.first_properties(), expected)

    def test_an_argument_that_would_be_lost_is_refused(self):
        self.visit("Queues")
        self.click("New queue")
        self.refused("Declare", '"x-message-ttl" is 2 here and 1', name="q", ttl="1", more='{"x-message-ttl": 2}')
        self.refused("Declare", "Message TTL: expected a whole number", ttl="1 s")
        self.refused("Declare", "exists already, so the broker did not apply owner", ttl="", more='{"owner": "a"}')
