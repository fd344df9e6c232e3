"""Drives the console in headless Chromium, against a broker that it starts itself.

Usage: browser.py PATH_TO_AMQP_BROKER [unittest options]. Set CHROMIUM if `chromium` is not on the PATH.
"""

import os
import shutil
import sys
import unittest

from harness import PageTest
from page_access import Access
from page_basics import Basics
from page_delays import Delays
from page_forms import Forms
from page_journeys import Journeys
from page_names import Names
from page_picture import Picture
from page_queues import Queues
from page_unrouted import Unrouted
from page_updates import Updates
from page_vhosts import Vhosts
from playwright.sync_api import expect, sync_playwright

QUIET_FLAGS = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


def main():
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    PageTest.binary = sys.argv.pop(1)
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium") or sys.exit("chromium is not on the PATH")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        with playwright.chromium.launch(executable_path=chromium, args=QUIET_FLAGS) as browser:
            PageTest.browser = browser
            # This runs the test classes that are imported above.
            unittest.main()


if __name__ == "__main__":
    main()
