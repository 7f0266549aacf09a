//! Finds what is secret or protected in the visible folders, for promises 4 and 7.

mod attributes;
pub mod dotenv;
pub mod files_to_mask;
mod findings;
mod git;
mod hooks;
pub mod projects;
pub mod secrets;
pub mod sensitive;
mod settings;
pub mod walk;

pub use self::git::GitNeeds;
