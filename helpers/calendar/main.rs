//! `wardsh-calendar`: reads a day of a CalDAV calendar, and adds an event to it at most once.

mod add;
mod caldav;
#[path = "../common/mod.rs"]
mod common;
mod occurrences;
mod rule;
mod series;
mod status;
mod zones;

use std::process::ExitCode;

use jiff::civil::Date;
use jiff::tz::TimeZone;

use common::environment::variable;
use common::paging::Paging;
use common::write::Stage;
use common::{Failure, Result};

/// Reads a CalDAV calendar, and adds events to it
#[derive(clap::Parser)]
#[command(name = "wardsh-calendar", version, arg_required_else_help = false)]
enum Action {
    /// List today's events
    Status {
        /// Another day, as YYYY-MM-DD
        #[arg(long)]
        date: Option<Date>,
        #[command(flatten)]
        paging: Paging,
    },
    /// Add one event
    Add {
        #[command(flatten)]
        event: add::Event,
        #[command(flatten)]
        stage: Stage,
    },
}

/// A mistyped `TZ` is an error: UTC in its place would give wrong times that look right.
fn user_zone() -> Result<TimeZone> {
    let is_named = variable("TZ")?.is_some();
    match TimeZone::try_system() {
        Ok(zone) if !zone.is_unknown() => Ok(zone),
        _ if is_named => Err(Failure::new("TZ is not a time zone such as Europe/Berlin")),
        _ => Ok(TimeZone::UTC),
    }
}

impl From<jiff::Error> for Failure {
    fn from(error: jiff::Error) -> Self {
        Self::new(error.to_string())
    }
}

fn main() -> ExitCode {
    common::main(|action| match action {
        Action::Status { date, paging } => status::run(date, &user_zone()?, &paging),
        Action::Add { event, stage } => add::run(&event, &user_zone()?, &stage),
    })
}
