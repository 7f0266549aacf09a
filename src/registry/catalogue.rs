//! What wardsh knows about common programs: `catalogue.toml`, parsed.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use serde::Deserialize;

/// Every string in it is a list of words. `catalogue.toml` explains each key.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Catalogue {
    pub groups: BTreeMap<String, String>,
    pub needs: Vec<Needs>,
    pub installation_marks: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct Needs {
    pub programs: String,
    pub helpers: String,
    pub toolchain: String,
    pub mark: String,
    pub reads: String,
    pub caches: String,
}

impl Catalogue {
    pub fn get() -> &'static Self {
        static CATALOGUE: LazyLock<Catalogue> = LazyLock::new(|| {
            toml::from_str(include_str!("catalogue.toml")).expect("the built-in catalogue is valid")
        });
        &CATALOGUE
    }
}
