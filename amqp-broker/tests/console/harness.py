"""What each test of the page starts from: a broker, a tab, and the moves of a user."""

import base64
import json
import subprocess
import unittest
import urllib.parse
import urllib.request
import warnings

import pika
from playwright.sync_api import expect


class PageTest(unittest.TestCase):
    # browser.py sets both.
    binary = None
    browser = None

    def setUp(self):
        warnings.simplefilter("ignore")
        command = [self.binary, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"]
        self.broker = self.enterContext(
            subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        )
        self.addCleanup(self.broker.terminate)
        amqp_address, self.url = (self.broker.stdout.readline().split()[-1] for _ in range(2))
        self.amqp_url = f"amqp://guest:guest@{amqp_address}"
        context = self.enterContext(self.browser.new_context(viewport={"width": 1440, "height": 900}))
        self.page = context.new_page()
        self.faults = []
        self.page.on("pageerror", lambda error: self.faults.append(error))
        self.page.on("dialog", lambda dialog: (self.faults.append(dialog.message), dialog.dismiss()))
        self.page.on("console", lambda line: "Content Security Policy" in line.text and self.faults.append(line.text))
        self.page.goto(self.url)

    def tearDown(self):
        self.assertEqual(self.faults, [])

    def api(self, method, *segments, body=None):
        """Calls the API as a script does, which leaves `.` and `..` in a path alone."""
        path = "/".join(urllib.parse.quote(segment, safe="") for segment in segments)
        headers = {"authorization": "Basic " + base64.b64encode(b"guest:guest").decode()}
        request = urllib.request.Request(f"{self.url}/api/{path}", json.dumps(body or {}).encode(), headers)
        request.method = method
        without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with without_proxy.open(request) as response:
            return json.loads(response.read() or "null")

    def add_user(self, name, tags="", pattern=None):
        """Its password is its name. `pattern` is each of its rights in `/`."""
        self.api("PUT", "users", name, body={"password": name, "tags": tags})
        if pattern is not None:
            self.api("PUT", "permissions", "/", name, body=dict.fromkeys(["configure", "write", "read"], pattern))

    def channel(self, vhost="/", user="guest"):
        parameters = pika.URLParameters(self.amqp_url)
        parameters.credentials = pika.PlainCredentials(user, user)
        parameters.virtual_host = vhost
        parameters.client_properties = {"connection_name": "checkout"}
        channel = pika.BlockingConnection(parameters).channel()
        channel.confirm_delivery()
        return channel

    def sign_in(self, password="guest", user="guest"):
        self.page.get_by_label("User").fill(user)
        self.page.get_by_label("Password").fill(password)
        self.click("Sign in")

    def click(self, name):
        self.page.get_by_role("button", name=name, exact=True).first.click()

    def visit(self, section):
        self.page.get_by_role("navigation").get_by_role("link", name=section).click()
        expect(self.page).to_have_title(f"{section} · amqp-broker")

    def open(self, section, name):
        self.visit(section)
        self.page.locator("tbody").get_by_role("link", name=name, exact=True).click()
        expect(self.page.locator("h1 .title")).to_have_text(name)

    def choose_vhost(self, name):
        shown = self.page.locator("main").element_handle()
        self.page.get_by_label("Virtual host").select_option(value=name)
        shown.wait_for_element_state("hidden")

    def submit(self, action, **fields):
        dialog = self.page.get_by_role("dialog")
        for name, value in fields.items():
            control = dialog.locator(f"[name={name}]")
            if control.evaluate("e => e.tagName") == "SELECT":
                control.select_option(label=value)
            else:
                control.fill(value)
        dialog.get_by_role("button", name=action, exact=True).click()
        return dialog

    def complete(self, opener, action, **fields):
        self.click(opener)
        expect(self.submit(action, **fields)).to_have_count(0)

    def refused(self, action, reason, **fields):
        """Submits the open dialog, and expects it to stay open with the reason."""
        alert = self.submit(action, **fields).get_by_role("alert")
        expect(alert).to_contain_text(reason)
        return alert

    def node(self, name):
        return self.page.locator(".node").filter(has=self.page.get_by_text(name, exact=True))

    def card(self, title):
        return self.page.locator(".card").filter(has=self.page.get_by_role("heading", name=title, exact=True))

    def rows(self, title):
        return self.card(title).locator("tbody tr")
