//! The stream filter that all output passes.

use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;

use crate::credential::Value;

/// Text that may be shown to the agent. Only the redactor makes it.
#[derive(Default)]
pub struct Redacted(Vec<u8>);

impl Redacted {
    /// What a shim reads from its supervisor, which has redacted it.
    pub fn relayed(bytes: Vec<u8>) -> Self {
        Self(bytes)
    }

    pub fn bytes(&self) -> &[u8] {
        &self.0
    }
}

/// The values that must not appear, each with its credential's name.
#[derive(Clone, Default)]
pub struct Held(pub Vec<(String, Value)>);

static PATTERNS: LazyLock<Regex> = LazyLock::new(|| {
    let patterns = [
        r"(A[KS]IA[A-Z2-7]{16})",
        r"(?i:bearer) ([\w.~+/-]{20,})",
        r"://[^\s:/@]*:([^\s@/${<]+)@",
        r"[A-Z_]*(?:PASSWORD|SECRET|TOKEN|_KEY)=([^\s$<(\x22']{8,})",
    ];
    Regex::new(&format!("(?-u){}", patterns.join("|"))).expect("the built-in patterns are valid")
});

/// Works a line at a time, so a value that is split between reads is still found.
#[derive(Default)]
pub struct Redactor {
    held: Arc<Held>,
    pending: Vec<u8>,
    in_private_key: bool,
}

impl Redactor {
    pub fn hold(&mut self, held: Arc<Held>) {
        self.held = held;
    }

    pub fn push(&mut self, bytes: &[u8]) -> Redacted {
        self.pending.extend(bytes);
        let whole = memchr::memrchr(b'\n', &self.pending).map_or(0, |at| at + 1);
        let lines: Vec<u8> = self.pending.drain(..whole).collect();
        Redacted(
            lines.split_inclusive(|&byte| byte == b'\n').flat_map(|line| self.line(line)).collect(),
        )
    }

    pub fn finish(&mut self, bytes: &[u8]) -> Redacted {
        let mut all = self.push(bytes);
        let rest = std::mem::take(&mut self.pending);
        if !rest.is_empty() {
            all.0.extend(self.line(&rest));
        }
        all
    }

    fn line(&mut self, line: &[u8]) -> Vec<u8> {
        let find = |text: &[u8], part: &[u8]| memchr::memmem::find(text, part);
        if find(line, b"PRIVATE KEY-----").is_some() || self.in_private_key {
            self.in_private_key = find(line, b"-----END").is_none();
            return b"[REDACTED:private-key]\n".to_vec();
        }
        let mut line = line.to_vec();
        for (name, value) in &self.held.0 {
            for part in value.expose().split(|&byte| byte == b'\n').filter(|part| part.len() >= 8) {
                let found: Vec<_> = memchr::memmem::find_iter(&line, part).collect();
                for at in found.into_iter().rev() {
                    line.splice(at..at + part.len(), format!("[REDACTED:{name}]").into_bytes());
                }
            }
        }
        let found: Vec<_> = PATTERNS
            .captures_iter(&line)
            .filter_map(|c| Some(c.iter().skip(1).flatten().next()?.range()))
            .collect();
        for range in found.into_iter().rev() {
            line.splice(range, *b"[REDACTED:secret]");
        }
        line
    }
}
