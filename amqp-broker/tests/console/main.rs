//! The console's HTTP side. `browser.py` tests the page.

mod access;
mod both;
mod controls;
mod definitions;
mod handwritten;
mod health;
mod http;
mod limits;
mod management;
mod page_api;
mod parameters;
mod permissions;
mod policies;
mod tags;
mod users;
mod vhosts;
