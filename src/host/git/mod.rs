//! What wardsh must know of git's files. The person's own git runs whatever a repository's
//! configuration and hooks say, outside any sandbox, so the agent may change neither.

pub mod branch;
pub mod commondir;
pub mod edit;
pub mod harmless;
pub mod includes;
pub mod repository;
pub mod reserved;
pub mod sandbox_config;
pub mod settings;
pub mod without_tokens;
