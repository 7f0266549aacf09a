//! The values that go to either database and come back.

use std::time::{Duration, SystemTime};

/// Thousands of years, and far from overflowing when two are added.
const MAX_MILLISECONDS: i64 = 1 << 46;

pub enum Cell {
    Text(String),
    Number(i64),
}

impl From<&str> for Cell {
    /// PostgreSQL's text cannot hold a NUL.
    fn from(text: &str) -> Self {
        Self::Text(text.replace('\0', "\u{fffd}"))
    }
}

impl From<&String> for Cell {
    fn from(text: &String) -> Self {
        text.as_str().into()
    }
}

impl From<Duration> for Cell {
    fn from(period: Duration) -> Self {
        Self::Number(milliseconds(period))
    }
}

pub fn milliseconds(period: Duration) -> i64 {
    period.as_millis().min(MAX_MILLISECONDS as u128) as i64
}

pub struct Row(pub Vec<Cell>);

impl Row {
    pub fn text(&self, column: usize) -> String {
        match self.0.get(column) {
            Some(Cell::Text(text)) => text.clone(),
            _ => String::new(),
        }
    }

    pub fn number(&self, column: usize) -> i64 {
        match self.0.get(column) {
            Some(Cell::Number(number)) => *number,
            _ => 0,
        }
    }

    /// A negative one is zero.
    pub fn period(&self, column: usize) -> Duration {
        Duration::from_millis(self.number(column).clamp(0, MAX_MILLISECONDS) as u64)
    }

    pub fn time(&self, column: usize) -> SystemTime {
        SystemTime::UNIX_EPOCH + self.period(column)
    }
}
