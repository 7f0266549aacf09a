//! One named value, from any of the formats.

use crate::credential::value::Value;

pub struct Entry {
    pub name: String,
    pub value: Value,
    /// Why `value` must not be given to a tool. It is then only a best guess, for the redactor.
    pub fault: Option<String>,
}
