//! Opening a connection: to the first host that will do, and after waiting for one if the job allows that.

use mapjob_model::outage::{Trusted, Wait};
use mapjob_model::{Error, Reason, Result};
use tokio::time::timeout;

use crate::database::Database;
use crate::failure::{Class, Failure, Outcome};
use crate::protocol::Protocol;

pub(crate) struct Link(pub Box<dyn Protocol>);

impl Link {
    /// Waits out an outage. Returns the database too, since its Secret may have been renewed meanwhile.
    pub async fn open(database: &Database) -> Result<(Self, Database)> {
        let (server, mut database) = (format!("{} {}", database.identity(), database.login.user), database.clone());
        let mut wait = database.outages.wait();
        loop {
            database = database.renewed().unwrap_or(database);
            match Self::open_once(&database).await {
                Ok(link) => {
                    database.outages.note_success(&server);
                    return Ok((link, database));
                }
                Err(failure) => tokio::time::sleep(pause_after(failure, &database, &server, &mut wait)?).await,
            }
        }
    }

    pub async fn open_once(database: &Database) -> Outcome<Self> {
        let login = &database.login;
        let mut outcome = Err(Failure::unreachable("no host is named"));
        for (host, port) in &login.hosts {
            let connect = async {
                let mut link = login.connector.connect(login, host, *port).await?;
                if database.is_written {
                    link.check_takes_writes().await?;
                }
                Ok(Self(link))
            };
            let silent = |_| {
                let message = format!("no answer in {:?}", login.connect_timeout);
                Err(Failure::new(Reason::DatabaseUnreachable, Class::Silent, message))
            };
            outcome = timeout(login.connect_timeout, Box::pin(connect)).await.unwrap_or_else(silent);
            if !outcome.as_ref().is_err_and(|failure| failure.error.reason.is_outage()) {
                break;
            }
        }
        outcome.map_err(|failure| {
            let verb = if failure.class == Class::ReadOnly { "write" } else { "connect" };
            let subject = format!("cannot {verb} to {} as {}", database.identity(), login.user);
            Failure { error: with_tls_advice(failure.error).about(subject), ..failure }
        })
    }
}

/// The pause before the next try, or the error to fail with.
fn pause_after(failure: Failure, database: &Database, server: &str, wait: &mut Wait) -> Result<std::time::Duration> {
    let (Failure { mut error, class, .. }, outages) = (failure, &database.outages);
    // A password that was right and is now refused has been rotated.
    if class == Class::Login
        && database.expects_new_password
        && outages.trusts(server, Trusted::AddressesAndCredentials)
    {
        error.reason = Reason::CredentialsUnavailable;
        error.message += "; the login has worked before, so put the new one in the Secret";
    }
    let is_there = matches!(class, Class::Unavailable | Class::ReadOnly) || outages.trusts(server, Trusted::Addresses);
    if error.reason.is_outage() && !is_there && !wait.has_begun() {
        outages.note_mistake();
        return Err(error);
    }
    wait.after(error)
}

fn with_tls_advice(mut error: Error) -> Error {
    let advice = [
        ("not valid for name", "connect by a name in the certificate, or set sslmode=verify-ca"),
        ("UnknownIssuer", "put the authority that signed the server's certificate in the Secret as ca.crt"),
        (
            "UnsupportedCertVersion",
            "a certificate is of X.509 version 1, which cannot be verified; have it issued as version 3",
        ),
        ("valid client certificate", "put one in the Secret as tls.crt and tls.key"),
    ];
    if let Some((_, advice)) = advice.iter().find(|(sign, _)| error.message.contains(sign)) {
        error.message += &format!("; {advice}");
    }
    error
}
