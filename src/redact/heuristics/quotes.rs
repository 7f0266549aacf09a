//! Where a value in quotes starts and ends.

/// The opening quote of a value, as it is written: `"`, `\"`, `b'`, `<![CDATA[`.
#[derive(Clone, Copy)]
pub struct Quote<'a>(&'a [u8]);

impl<'a> Quote<'a> {
    pub const CDATA: Self = Self(b"<![CDATA[");
    /// ODBC's connection strings have these.
    pub const BRACE: Self = Self(b"{");

    /// The quote of a string literal that opens at `at`, with any prefix such as Python's `b`.
    pub fn at(text: &'a [u8], at: usize) -> Option<Self> {
        match text[at..] {
            [b'"' | b'\'' | b'`', ..] => Some(Self(&text[at..at + 1])),
            [b'\\' | b'b' | b'r' | b'u' | b'@', b'"' | b'\'', ..] => Some(Self(&text[at..at + 2])),
            _ => None,
        }
    }

    pub fn opening(self) -> &'a [u8] {
        self.0
    }

    fn closing(self) -> &'a [u8] {
        match self.0 {
            // JSON inside a string of JSON.
            [b'\\', ..] => self.0,
            [b'{'] => b"}",
            [b'<', ..] => b"]]>",
            _ => &self.0[self.0.len() - 1..],
        }
    }

    /// The length of `inside` up to the closing quote, or to the end of a line that was cut short.
    pub fn value_len(self, inside: &[u8]) -> usize {
        let closing = self.closing();
        let mut at = 0;
        while at < inside.len() && !inside[at..].starts_with(closing) && inside[at] != b'\r' {
            at += if inside[at] == b'\\' { 2 } else { 1 };
        }
        at.min(inside.len())
    }
}

/// `at`, or the place after the quote that opens there.
pub fn skip_quote(text: &[u8], at: usize) -> usize {
    at + Quote::at(text, at).map_or(0, |quote| quote.opening().len())
}
