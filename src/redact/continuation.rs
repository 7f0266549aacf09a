//! What one line leads a finder to expect of the next. This is all the state that passes between
//! lines, so a line never has to wait for the one after it.

use zeroize::Zeroizing;

use super::text::alphabet::Alphabet;
use super::text::names::NameKind;

#[derive(Clone, PartialEq)]
pub enum Continuation {
    KnownValue(RestOfValue),
    HexDump(NextDumpLine),
    Heuristic(Expected),
}

/// What a heuristic expects.
#[derive(Clone, PartialEq)]
pub enum Expected {
    PrivateKey(KeyPart),
    Assignment(ExpectedValue),
    /// More of the vendor's token that may begin with these bytes.
    RestOfToken(Vec<u8>),
    MoreBase64(DecodedSoFar),
    Manifest(ManifestPlace),
    /// Another line of the changes to a dotenv file.
    DotenvDiff,
}

impl From<Expected> for Continuation {
    fn from(expected: Expected) -> Self {
        Self::Heuristic(expected)
    }
}

/// Of base64 that is wrapped over several lines.
#[derive(Clone, PartialEq)]
pub struct DecodedSoFar {
    /// The end of the last decoded line.
    pub tail: Vec<u8>,
    /// The length of a full line.
    pub width: usize,
}

/// Where in a Kubernetes manifest the next line is.
#[derive(Clone, Copy, PartialEq)]
pub struct ManifestPlace {
    /// The column of the manifest's own keys, such as `kind`.
    pub column: usize,
    /// Whether `kind: Secret` has been seen. kubectl prints that after the data.
    pub is_secret: bool,
    pub section: ManifestSection,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ManifestSection {
    Data,
    StringData,
    Other,
}

/// The rest of a known value that a line break has cut.
#[derive(Clone, PartialEq)]
pub struct RestOfValue {
    pub label: String,
    /// How many bytes are still to come.
    pub missing: usize,
    pub alphabet: Alphabet,
}

/// A hex dump that may go on at the same column of the next line.
#[derive(Clone, PartialEq)]
pub struct NextDumpLine {
    pub column: usize,
    pub follows: DumpEnding,
}

/// How a line of a hex dump ended.
#[derive(Clone, PartialEq)]
pub enum DumpEnding {
    /// With these bytes, in which a block of a known value may have begun.
    Bytes(Zeroizing<Vec<u8>>),
    /// Inside a known value, of which `missing` bytes are still to come.
    Value { label: String, missing: usize },
}

/// Where in a private key the next line is.
#[derive(Clone, Copy, PartialEq)]
pub enum KeyPart {
    /// Among the headers, such as `Proc-Type: 4,ENCRYPTED`, after this many lines of them.
    Headers(u8),
    Body,
}

/// The value for a secret's name that stood on the line before.
#[derive(Clone, Copy, PartialEq)]
pub enum ExpectedValue {
    /// `value: …` under `name: PASSWORD`, and the like in JSON and XML.
    Field(NameKind),
    /// The text under `password: |` or `<password>`.
    Block(NameKind),
    /// A string that a formatter has moved under `password =`.
    Quoted(NameKind),
    /// A string that is joined to the secret one above it.
    Joined(NameKind),
    /// The rest of a string whose quote is still open.
    InsideQuotes(NameKind),
}
