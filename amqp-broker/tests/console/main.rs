//! The console's HTTP side. `browser.py` tests the page.

mod access;
mod both;
mod definitions;
mod http;
mod management;
mod page_api;
