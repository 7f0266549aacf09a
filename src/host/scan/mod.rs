//! Finds what is secret or protected in the visible folders, for promises 4 and 7.

pub mod files_to_mask;
mod findings;
mod git;
pub mod secrets;
mod sensitive;
pub mod walk;

pub use self::git::GitNeeds;
