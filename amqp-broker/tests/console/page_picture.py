"""The picture of the topology."""

from harness import PageTest
from playwright.sync_api import expect


class Picture(PageTest):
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

    def test_an_exact_name_is_drawn_among_similar_ones(self):
        channel = self.channel()
        channel.exchange_declare("events", "fanout")

        def folded(name):
            channel.queue_declare(name, durable=True)
            channel.queue_bind(name, "events")

        def loose(name):
            channel.queue_declare(name, durable=True)

        def in_a_group_of_its_own(name):
            channel.exchange_declare(f"{name}.in", "fanout")
            channel.queue_declare(name, durable=True)
            channel.queue_bind(name, f"{name}.in")

        def in_a_large_group(name):
            channel.queue_declare(name, durable=True, arguments={"x-dead-letter-exchange": f"{name}.out"})
            channel.queue_bind(name, "events")

        ways = [folded, loose, in_a_group_of_its_own, in_a_large_group]
        for declare in ways:
            # The similar names sort first.
            for prefix in [*range(45), ""]:
                declare(f"{prefix}{declare.__name__}")
        self.sign_in()
        for name in [declare.__name__ for declare in ways] + ["amq.topic"]:
            self.page.get_by_role("searchbox").fill(name)
            expect(self.page.locator(".node.exact .title")).to_have_text(name)
