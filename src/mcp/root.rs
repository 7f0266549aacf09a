//! Asks a client which folder it works in.
//!
//! It is asked before each call, since Claude Code enters a worktree without a notification.
#![expect(deprecated, reason = "MCP has nothing in the place of roots yet")]

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use rmcp::RoleServer;
use rmcp::service::RequestContext;

const ANSWER_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Root {
    /// Where the client started the server.
    start: PathBuf,
    last: Mutex<Option<PathBuf>>,
    /// A client that has never answered is not kept waiting again.
    is_silent: AtomicBool,
}

impl Root {
    pub fn new(start: PathBuf) -> Self {
        Self { start, last: Mutex::default(), is_silent: AtomicBool::default() }
    }

    pub fn is_offered(context: &RequestContext<RoleServer>) -> bool {
        context.client_capabilities().is_some_and(|client| client.roots.is_some())
    }

    /// The client's first root, if that is not the one that the shell has followed it to.
    pub async fn moved_to(&self, context: &RequestContext<RoleServer>) -> Option<PathBuf> {
        if !Self::is_offered(context) || self.is_silent.load(Ordering::Relaxed) {
            return None;
        }
        let Ok(Ok(answer)) = tokio::time::timeout(ANSWER_TIMEOUT, context.peer.list_roots()).await
        else {
            self.is_silent.store(self.last().is_none(), Ordering::Relaxed);
            return None;
        };
        let folders = Vec::from_iter(answer.roots.iter().filter_map(|root| folder_of(&root.uri)));
        let mut last = self.last();
        if last.is_none() {
            // A client may have been started further down, or in any of several projects.
            *last = folders
                .iter()
                .find(|folder| self.start.starts_with(folder))
                .and(folders.first())
                .cloned();
        }
        folders.into_iter().next().filter(|folder| Some(folder) != last.as_ref())
    }

    /// The shell has followed the client to `folder`.
    pub fn settle(&self, folder: PathBuf) {
        *self.last() = Some(folder);
    }

    fn last(&self) -> MutexGuard<'_, Option<PathBuf>> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn folder_of(uri: &str) -> Option<PathBuf> {
    let path = percent_encoding::percent_decode_str(uri.strip_prefix("file://")?).collect();
    PathBuf::from(OsString::from_vec(path)).canonicalize().ok()
}
