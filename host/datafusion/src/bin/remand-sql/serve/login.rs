//! The one user, and the SCRAM exchange that admits it.

use std::env::{self, VarError};
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine as _};
use datafusion_postgres::pgwire::api::auth::sasl::SASLAuthStartupHandler;
use datafusion_postgres::pgwire::api::auth::sasl::scram::{
    SCRAM_ITERATIONS, ScramAuth, gen_salted_password,
};
use datafusion_postgres::pgwire::api::auth::{
    AuthSource, DefaultServerParameterProvider, LoginInfo, Password, StartupHandler,
};
use datafusion_postgres::pgwire::error::PgWireResult;
use remand_terminal::command::{Exit, Result};

use super::wire::fatal;
use crate::errors::DATABASE;

pub(super) const USER: &str = "remand";
pub(super) const PASSWORD_VARIABLE: &str = "REMAND_SQL_PASSWORD";

pub(super) struct Credentials(Password);

impl Credentials {
    /// Also returns the password if it is a new one, which the user must be told.
    pub(super) fn from_environment() -> Result<(Credentials, Option<String>)> {
        let (password, is_new) = match env::var(PASSWORD_VARIABLE) {
            Ok(password) if !password.is_empty() => (password, false),
            Err(VarError::NotPresent) => (BASE64_URL_SAFE_NO_PAD.encode(random()?), true),
            _ => {
                return Err(Exit::Usage(format!(
                    "{PASSWORD_VARIABLE} is empty or not UTF-8; unset it to have a password made"
                )));
            }
        };
        let salt = random()?;
        let salted = gen_salted_password(&password, &salt, SCRAM_ITERATIONS);
        Ok((Credentials(Password::new(Some(salt.into()), salted)), is_new.then_some(password)))
    }

    /// The state of one client's exchange.
    pub(super) fn exchange(self: &Arc<Self>) -> impl StartupHandler + use<> {
        let mut parameters = DefaultServerParameterProvider::default();
        parameters.is_superuser = false;
        parameters.default_transaction_read_only = true;
        let scram = ScramAuth::new(Arc::clone(self) as Arc<dyn AuthSource>);
        SASLAuthStartupHandler::new(Arc::new(parameters)).with_scram(scram)
    }
}

#[async_trait]
impl AuthSource for Credentials {
    async fn get_password(&self, login: &LoginInfo) -> PgWireResult<Password> {
        if login.user() != Some(USER) {
            return Err(fatal("28000", format!("the only user is \"{USER}\"")));
        }
        if login.database().is_some_and(|database| database != DATABASE) {
            return Err(fatal("3D000", format!("the only database is \"{DATABASE}\"")));
        }
        Ok(self.0.clone())
    }
}

impl fmt::Debug for Credentials {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Credentials").finish_non_exhaustive()
    }
}

fn random() -> Result<[u8; 18]> {
    let mut bytes = [0; 18];
    getrandom::fill(&mut bytes).map_err(|cause| Exit::failed("the system's randomness", cause))?;
    Ok(bytes)
}
