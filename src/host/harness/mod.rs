//! What a harness needs under `wardsh launch`, and which of its files make it run programs.
//!
//! `table` reads the built-in facts. `launch` puts the harness's own registry together, from its
//! `variables`, its `model_keys`, its `login` and the user's `helpers`.

pub mod answers;
mod arguments;
mod base_urls;
mod helpers;
mod launch;
mod login;
mod model_keys;
mod table;
mod variables;

pub use self::helpers::check_helpers;
pub use self::launch::{Planned, check_out_of_reach, plan};
pub use self::table::{
    MAX_FILE_BYTES, PROJECT_SETTINGS, authority_variables, exposed_settings, in_home,
    is_project_name, logins, optional_settings, project_settings, settings,
};
pub use self::variables::{dropped_variables, holds_secret};
