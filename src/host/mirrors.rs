//! The settings of the user's package managers, as the shell gets them.

use super::home_files::HomeFile;
use crate::policy::Machine;
use crate::registry::Registry;

pub fn home_files(_registry: &Registry, _machine: &Machine) -> Vec<HomeFile> {
    Vec::new()
}
