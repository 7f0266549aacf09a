//! All that wardsh makes, changes or removes on the host in order to run a sandbox.
//!
//! Beside this, it writes only its own records: the ledger, the audit log and saved output. And
//! `credential::oauth` saves a harness's login when its tokens are renewed.

pub mod cache_links;
pub mod clean;
pub mod copies;
pub mod folders;
pub mod git_guard;
pub mod harness_home;
pub mod home_files;
pub mod new_settings;
pub mod witness;
