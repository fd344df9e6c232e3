//! The names that a test's users have on the broker.
//!
//! RabbitMQ's users are global, so there each name gets a suffix that is the test's own. A user from a definitions
//! file has two accounts with the same rights: one with the file's password, and a stand-in with the kit's.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;

use crate::{BoxError, ConnectionSettings, Credentials, CredentialsProvider, async_trait};

pub(super) struct Accounts {
    /// The password of every account that the kit logs in with.
    pub(super) password: String,
    administrator: String,
    has_own_broker: bool,
    suffix: String,
    /// By the name that the test or its file gave.
    users: Mutex<BTreeMap<String, Account>>,
}

#[derive(Clone, Debug)]
pub(super) struct Account {
    pub(super) name: String,
    pub(super) stand_in: Option<String>,
}

impl Account {
    /// The name that goes with the kit's password.
    pub(super) fn login_name(&self) -> &str {
        self.stand_in.as_ref().unwrap_or(&self.name)
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.name).chain(&self.stand_in)
    }
}

impl Accounts {
    pub(super) fn new(administrator: &str, has_own_broker: bool) -> Self {
        let random = || uuid::Uuid::new_v4().simple().to_string();
        Self {
            password: random(),
            administrator: administrator.to_owned(),
            has_own_broker,
            // Short, since RabbitMQ cuts a refusal's text at 255 bytes.
            suffix: format!("test-{}", &random()[..12]),
            users: Mutex::default(),
        }
    }

    pub(super) fn find(&self, user: &str) -> Option<Account> {
        self.users.lock().get(user).cloned()
    }

    pub(super) fn add(&self, user: &str) -> Account {
        self.find_or_add(user, None)
    }

    pub(super) fn add_from_file(&self, user: &str) -> Result<Account, BoxError> {
        let account = self.find_or_add(user, Some(format!("{user}-stand-in-{}", self.suffix)));
        if account.stand_in.is_none() {
            return Err(format!("Rabbit::user has already made the file's user {user:?}. Import the file first").into());
        }
        Ok(account)
    }

    fn find_or_add(&self, user: &str, stand_in: Option<String>) -> Account {
        let keeps_name = self.has_own_broker && user != self.administrator;
        let name = if keeps_name { user.to_owned() } else { format!("{user}-{}", self.suffix) };
        self.users.lock().entry(user.to_owned()).or_insert(Account { name, stand_in }).clone()
    }

    /// Has a login as one of the test's users go to that user's account. The password stays as it is.
    pub(super) fn rename_login(self: &Arc<Self>, connection: &mut ConnectionSettings) {
        self.rename(&mut connection.credentials);
        if let Some(provider) = connection.credentials_provider.take() {
            connection.credentials_provider = Some(Arc::new(Renaming { provider, accounts: self.clone() }));
        }
    }

    fn rename(&self, credentials: &mut Credentials) {
        let Some(account) = self.find(&credentials.username) else { return };
        let has_kit_password = credentials.password == self.password;
        credentials.username = if has_kit_password { account.login_name().to_owned() } else { account.name };
    }
}

struct Renaming {
    provider: Arc<dyn CredentialsProvider>,
    accounts: Arc<Accounts>,
}

#[async_trait]
impl CredentialsProvider for Renaming {
    async fn credentials(&self) -> Result<Credentials, BoxError> {
        let mut credentials = self.provider.credentials().await?;
        self.accounts.rename(&mut credentials);
        Ok(credentials)
    }
}
