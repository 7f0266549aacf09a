//! One line of the report. It says what was found, and not what was looked for.

use serde::Serialize;

use crate::supervisor::printable;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Warning,
    Failed,
}

#[derive(Serialize)]
pub struct Finding {
    pub status: Status,
    check: String,
    /// The cause and the fix.
    detail: Option<String>,
}

impl Finding {
    pub fn ok(found: impl Into<String>) -> Self {
        Self { status: Status::Ok, check: found.into(), detail: None }
    }

    pub fn warning(found: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { status: Status::Warning, check: found.into(), detail: Some(detail.into()) }
    }

    pub fn failed(found: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { status: Status::Failed, ..Self::warning(found, detail) }
    }

    pub fn text(&self) -> String {
        let status = ["ok", "warning", "FAILED"][self.status as usize];
        let detail =
            self.detail.as_ref().map(|detail| format!("         {}\n", printable(detail, 2000)));
        format!("{status:8} {}\n{}", printable(&self.check, 2000), detail.unwrap_or_default())
    }
}
