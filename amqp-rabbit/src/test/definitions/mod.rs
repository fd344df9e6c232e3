//! Running a test under a definitions file that RabbitMQ exported.

mod export;
mod rewrite;

use std::collections::BTreeMap;

use export::Export;

use super::{Rabbit, TestUser, accounts::Account};
use crate::BoxError;

/// What [`Rabbit::import_definitions`] has loaded.
#[derive(Clone, Debug)]
pub struct Imported {
    rabbit: Rabbit,
    users: BTreeMap<String, Account>,
}

impl Rabbit {
    /// Loads a RabbitMQ export into the test's own virtual host: its topology, policies, operator policies, limits and
    /// default queue type, and each user that has permissions in it.
    ///
    /// An app from [`start`](Self::start) can then log in with the name and password that the file has.
    /// [`Imported::user`] needs no password. Shovels, federation, mirroring, global parameters and all tags but
    /// `impersonator` are left out, and the test's own login stays as it is. If this is cancelled, part may be loaded.
    ///
    /// # Panics
    /// If the file has several virtual hosts, the broker refuses an entry, or it is a RabbitMQ with no management API.
    #[track_caller]
    pub fn import_definitions(&self, json: impl AsRef<[u8]>) -> impl Future<Output = Imported> + Send {
        self.or_panic("to import the definitions".into(), self.import(Export::parse(json.as_ref(), None)))
    }

    /// As [`import_definitions`](Self::import_definitions), for one of the file's virtual hosts.
    #[track_caller]
    pub fn import_definitions_of(&self, vhost: &str, json: impl AsRef<[u8]>) -> impl Future<Output = Imported> + Send {
        let expected = format!("to import the definitions of virtual host {vhost:?}");
        self.or_panic(expected, self.import(Export::parse(json.as_ref(), Some(vhost))))
    }

    async fn import(&self, export: Result<Export, BoxError>) -> Result<Imported, BoxError> {
        let export = export?;
        let accounts = &self.shared.accounts;
        let mut users = BTreeMap::new();
        for name in export.user_names() {
            users.insert(name.to_owned(), accounts.add_from_file(name)?);
        }
        let definitions = rewrite::for_test(&export, &self.vhost(), &users, &accounts.password);
        self.operator()?.import(definitions).await?;
        Ok(Imported { rabbit: self.clone(), users })
    }
}

impl Imported {
    /// A login with the rights and limits of the file's user `name`, and a password that is made up for this test.
    ///
    /// # Panics
    /// If the file gives that user no permissions in the virtual host.
    #[track_caller]
    pub fn user(&self, name: &str) -> TestUser {
        let Some(account) = self.users.get(name) else {
            panic!("the definitions give no permissions to user {name:?}, only to {:?}", self.users.keys());
        };
        TestUser { rabbit: self.rabbit.clone(), given_name: name.to_owned(), account: account.clone() }
    }
}
