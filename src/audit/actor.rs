//! Who did something, on which machine and in which session.

use serde::{Deserialize, Serialize};

/// Each field is empty in a record from before it was kept.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Actor {
    pub user: String,
    pub machine: String,
    /// The same for all calls of one run of wardsh, such as an MCP connection or a launch.
    pub session: String,
}

impl Actor {
    /// This process, in a new session. The user's name comes from the system, since anyone can set
    /// `USER`. Only root is believed about whom it acts for.
    pub fn of_this_process() -> Self {
        let id = nix::unistd::getuid();
        let account = nix::unistd::User::from_uid(id).ok().flatten();
        let mut user = account.map_or(id.to_string(), |account| account.name);
        if id.is_root()
            && let Ok(person) = std::env::var("SUDO_USER")
        {
            user = format!("{user} (by sudo from {person})");
        }
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        Self { user, machine, session: new_id() }
    }
}

/// For a session or a call.
pub fn new_id() -> String {
    let mut id = [0; 6];
    let _ = rustix::rand::getrandom(&mut id, rustix::rand::GetRandomFlags::empty());
    hex::encode(id)
}
