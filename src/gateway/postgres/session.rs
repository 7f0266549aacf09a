//! Takes one connection from its login to its end.

use std::io;

use tokio::net::TcpStream;

use super::login::{self, Start, Startup, closed};
use super::message::{self, Connection, Message};
use super::{reading, writing};
use crate::credential::{Placeholder, Token};
use crate::gateway::error::Error;
use crate::gateway::link::Link;
use crate::gateway::logins::Login;
use crate::policy::Changes;
use crate::registry::Effect;

/// A connection starts with the length of a short message, and neither HTTP nor TLS does so.
pub const FIRST_BYTE: u8 = 0;
const LOGIN_REFUSED: &str = "28000";

pub async fn serve(program: TcpStream, link: &Link) -> Result<(), Error> {
    let Some((mut program, start)) = login::accept(program, link).await? else { return Ok(()) };
    let startup = match start {
        Start::Login(startup) => startup,
        Start::Cancel(body) => {
            let Some(login) = link.logins.all.iter().find(|it| it.is_for(link.target.host()))
            else {
                return Ok(());
            };
            return ended(login::cancel(login::connect(link, login).await?, &body).await, link);
        }
    };
    let (server, login) = match open(&mut program, &startup, link).await {
        Ok(Some(opened)) => opened,
        Ok(None) => return Ok(()),
        Err(error) => {
            let _ =
                Message::error("FATAL", LOGIN_REFUSED, &error.to_string()).send(&mut program).await;
            link.observations.note_stopped(error);
            return Ok(());
        }
    };
    let program = message::split(program);
    let server = message::split(server);
    let served = match login.rules.changes {
        Changes::Refused | Changes::PerCall => reading::serve(program, server, login, link).await,
        Changes::Held => {
            let url = format!(
                "postgresql://{}/{}",
                link.target.host(),
                startup.get("database").unwrap_or_default()
            );
            writing::hold(program, server, url, link).await
        }
        Changes::Gated | Changes::Approved | Changes::Free => {
            writing::serve(program, server, link).await
        }
    };
    ended(served, link)
}

/// Checks the program's placeholder, and logs in for it. `None` if either side has ended the login.
async fn open<'a>(
    program: &mut Connection,
    startup: &Startup,
    link: &'a Link,
) -> Result<Option<(Connection, &'a Login)>, Error> {
    let host = link.target.host();
    let password = match startup.ask_password(program).await {
        // psql hangs up in order to ask a person.
        Err(cause) if cause.kind() == io::ErrorKind::UnexpectedEof => return Ok(None),
        password => password.map_err(|cause| closed(link, &cause))?,
    };
    let has_password = |login: &'a Login| match &login.placeholder {
        Placeholder::Token(token) if login.is_for(host) && token.pair.fake.expose() == password => {
            Some((login, token))
        }
        _ => None,
    };
    let Some((login, token)) = link.logins.all.iter().find_map(has_password) else {
        link.logins.refuse_stray(&password, "a password", host)?;
        return Err(Error::Refused(format!(
            "the password for {host} is not the placeholder of its credential"
        )));
    };
    check(startup, login, token)?;
    let effect = if matches!(login.rules.changes, Changes::Refused | Changes::PerCall) {
        Effect::Read
    } else {
        Effect::Write
    };
    let what = format!("connect to {}", startup.get("database").unwrap_or_default());
    link.logins.record(login, host, effect, &what)?;

    let mut server = login::connect(link, login).await?;
    let answer = login::log_in(&mut server, startup, &token.pair.real).await;
    let answer = answer.map_err(|cause| closed(link, &cause))?;
    let is_open = answer.send(program).await.is_ok() && answer.tag == b'R';
    Ok(is_open.then_some((server, login)))
}

fn check(startup: &Startup, login: &Login, token: &Token) -> Result<(), Error> {
    // A server that trusts this machine would let any other user in too.
    if let Some(user) = token.user.as_deref().filter(|user| startup.get("user") != Some(user)) {
        return Err(Error::Refused(format!("this credential is for the user {user} alone")));
    }
    match login.rules.changes {
        Changes::Refused | Changes::PerCall if startup.get("replication").is_some() => {
            Err(login.refuse_change("open a connection for replication"))
        }
        Changes::Approved => Err(Error::Refused(
            "a person must approve each request of this tool, and SQL cannot wait for that. Ask the \
             operator to set preview = \"arguments\" for it"
                .into(),
        )),
        _ => Ok(()),
    }
}

/// Either side may hang up at any time. Only what the gateway could not read needs a line.
fn ended(served: io::Result<()>, link: &Link) -> Result<(), Error> {
    match served {
        Err(cause) if cause.kind() == io::ErrorKind::InvalidData => Err(closed(link, &cause)),
        _ => Ok(()),
    }
}
