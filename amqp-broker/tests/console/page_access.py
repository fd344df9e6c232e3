"""The Access section, and the page of a user who is no administrator."""

from harness import PageTest
from playwright.sync_api import expect


class Access(PageTest):
    def setUp(self):
        super().setUp()
        self.add_user("clerk", "management", "^own")
        self.amqp = self.channel()
        self.amqp.queue_declare("payroll", durable=True)
        self.amqp.basic_publish("", "payroll", "confidential")

    def test_an_administrator_sees_rights_limits_and_policies(self):
        self.api("PUT", "vhosts", "/", body={"description": "The shop", "default_queue_type": "quorum"})
        self.api("PUT", "topic-permissions", "/", "clerk", body={"exchange": "amq.topic", "write": "^eu", "read": "^us"})
        self.api("PUT", "vhost-limits", "/", "max-queues", body={"value": 12})
        self.api("PUT", "policies", "/", "short", body={"pattern": "^pay", "definition": {"message-ttl": 60000}})
        self.api("PUT", "operator-policies", "/", "cap", body={"pattern": ".*", "definition": {"max-length": 9}})
        self.sign_in()
        self.visit("Access")
        expect(self.page.locator("main")).to_contain_text("The shop")
        expect(self.rows("Permissions")).to_have_text(["clerkmanagement^own^own^own", "guestadministrator.*.*.*"])
        expect(self.rows("Topic permissions")).to_have_text(["clerkmanagementamq.topic^eu^us"])
        expect(self.card("Limits and defaults").locator("dd")).to_have_text(["no limit", "12", "quorum"])
        expect(self.rows("Policies")).to_contain_text(["short^pay"])
        expect(self.rows("Operator policies")).to_contain_text(["max-length9"])

    def test_another_user_sees_each_section_and_only_its_own_rights(self):
        self.sign_in("clerk", "clerk")
        for section in ["Queues", "Exchanges", "Connections", "Journeys", "Overview", "Access"]:
            self.visit(section)
            expect(self.page.locator(".banner")).to_be_hidden()
        expect(self.rows("Permissions")).to_have_text(["clerkmanagement^own^own^own"])

    def test_a_refused_button_gives_the_reason_and_keeps_the_login(self):
        self.sign_in("clerk", "clerk")
        self.click("Advance clock")
        self.refused("Advance", "Not administrator user")
        self.click("Cancel")
        self.visit("Queues")
        self.click("New queue")
        self.refused("Declare", "configure access to queue 'other'", name="other")
        expect(self.submit("Declare", name="own")).to_have_count(0)
        expect(self.page.locator("tbody .name")).to_have_text(["own", "payroll"])

    def test_messages_need_the_right_to_read(self):
        self.sign_in("clerk", "clerk")
        self.open("Queues", "payroll")
        expect(self.page.locator(".banner")).to_contain_text("read access to queue 'payroll'")
        expect(self.card("Ready messages")).to_contain_text("The messages cannot be shown")
        # The page asks every second, which must not fill the record with refusals.
        journeys = self.api("GET", "console", "journeys", "/")
        self.assertEqual([journey["last"]["step"] for journey in journeys], ["routed"])

    def test_a_user_with_no_virtual_host_sees_nothing_of_the_last_user_and_can_leave(self):
        self.add_user("stranger", "management")
        self.sign_in()
        self.open("Queues", "payroll")
        self.click("Sign out")
        self.sign_in("stranger", "stranger")
        expect(self.page.locator(".banner")).to_contain_text("permissions in no virtual host")
        expect(self.page.locator("body")).not_to_contain_text("confidential")
        self.click("Sign out")
        self.sign_in()
        expect(self.page.locator("summary")).to_contain_text("confidential")

    def test_a_user_with_no_tag_cannot_sign_in(self):
        self.add_user("app", "", ".*")
        self.sign_in("app", "app")
        expect(self.page.get_by_role("alert")).to_contain_text("Not management user")
