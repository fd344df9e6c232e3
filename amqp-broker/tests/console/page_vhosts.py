"""The address, the page and each dialog agree on the virtual host."""

import re

from harness import PageTest
from playwright.sync_api import expect


class Vhosts(PageTest):
    def setUp(self):
        super().setUp()
        self.api("PUT", "vhosts", "shop")
        for vhost in ["/", "shop"]:
            channel = self.channel(vhost)
            channel.exchange_declare("events")
            for name in ["orders", "refunds"]:
                channel.queue_declare(name, durable=True)
                channel.queue_bind(name, "events")
        self.shop = channel
        self.sign_in()

    def queues(self, vhost):
        return sorted(queue["name"] for queue in self.api("GET", "queues", vhost))

    def test_back_returns_to_the_earlier_host(self):
        self.open("Queues", "orders")
        self.choose_vhost("shop")
        self.click("Delete")
        self.page.go_back()
        expect(self.page.get_by_role("dialog")).to_have_count(0)
        expect(self.page.get_by_label("Virtual host")).to_have_value("/")
        self.complete("Delete", "Delete queue")
        self.assertEqual(self.queues("/"), ["refunds"])
        self.assertEqual(self.queues("shop"), ["orders", "refunds"])

    def test_every_link_holds_the_host(self):
        self.shop.basic_publish("", "orders", "hello")
        self.choose_vhost("shop")
        strays = self.page.locator("a[href]:not([href$='?vhost=shop'])")
        for section in ["Queues", "Exchanges", "Connections", "Journeys", "Overview"]:
            self.visit(section)
            expect(strays).to_have_count(0)
        self.open("Queues", "orders")
        expect(strays).to_have_count(0)
        self.page.reload()
        expect(self.page).to_have_url(re.compile(r"#/queues/orders\?vhost=shop$"))
        expect(self.page.locator("summary")).to_contain_text("hello")

    def test_destructive_dialogs_name_the_host(self):
        def check(opener, scope="in virtual host shop"):
            self.click(opener)
            expect(self.page.get_by_role("dialog")).to_contain_text(scope)
            self.click("Cancel")

        self.choose_vhost("shop")
        self.open("Queues", "orders")
        for opener in ["Purge", "Delete", "Unbind"]:
            check(opener)
        self.open("Exchanges", "events")
        check("Delete")
        self.visit("Connections")
        check("Close")
        check("Drop all", "in every virtual host")

    def test_no_other_host_stands_in_for_a_deleted_one(self):
        self.choose_vhost("shop")
        self.open("Queues", "orders")
        self.click("Delete")
        self.api("DELETE", "vhosts", "shop")
        expect(self.page.locator("main")).to_contain_text("No such virtual host")
        expect(self.page.get_by_role("dialog")).to_contain_text("no longer exists")
        expect(self.page.get_by_role("button", name="Delete queue")).to_be_disabled()
        self.click("Cancel")
        self.choose_vhost("/")
        expect(self.page.locator("h1 .title")).to_have_text("orders")

    def test_the_filter_and_its_box_agree(self):
        names = self.page.locator("tbody .name")
        self.visit("Queues")
        self.page.get_by_role("searchbox").fill("ord")
        self.choose_vhost("shop")
        expect(self.page.get_by_role("searchbox")).to_have_value("")
        expect(names).to_have_text(["orders", "refunds"])
        self.page.get_by_role("searchbox").fill("ord")
        self.click("Sign out")
        self.sign_in()
        expect(self.page.get_by_role("searchbox")).to_have_value("ord")
        expect(names).to_have_text(["orders"])
