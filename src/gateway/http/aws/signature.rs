//! Signature Version 4.
//!
//! The program's own signature is not checked, since it proves only that the program has the
//! placeholder. It says which headers to sign, and for which region and service.

use hmac::{Hmac, KeyInit, Mac};
use hyper::header::{AUTHORIZATION, HeaderValue};
use hyper::http::request::Parts;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, percent_encode};
use sha2::{Digest, Sha256};

use crate::credential::{AwsKeys, Value};
use crate::gateway::error::Error;

pub const SESSION_HEADER: &str = "x-amz-security-token";
/// S3's clients state the payload's hash there, or that it is not signed.
pub const PAYLOAD_HEADER: &str = "x-amz-content-sha256";
const DATE_HEADER: &str = "x-amz-date";
const ALGORITHM: &str = "AWS4-HMAC-SHA256";
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// The hash of a body whose request does not state one. It travels in the request's extensions.
#[derive(Clone)]
pub struct PayloadHash(pub String);

pub struct Scope {
    region: String,
    pub service: String,
    headers: Vec<String>,
}

impl Scope {
    /// `None` if the request is not signed. An error names the kind of signature that cannot be made again.
    pub fn of(head: &Parts) -> Result<Option<Self>, Error> {
        let query = head.uri.query().unwrap_or_default().to_lowercase();
        if query
            .split('&')
            .any(|it| it.starts_with("x-amz-signature=") || it.starts_with("awsaccesskeyid="))
        {
            return Err(cannot_sign("a presigned URL"));
        }
        let payload = head.headers.get(PAYLOAD_HEADER).map_or(&[][..], HeaderValue::as_bytes);
        if payload.starts_with(b"STREAMING-AWS4") {
            return Err(cannot_sign("a body that is signed in chunks or events"));
        }
        let Some(value) = head.headers.get(AUTHORIZATION) else { return Ok(None) };
        let (algorithm, fields) =
            value.to_str().unwrap_or_default().split_once(' ').unwrap_or_default();
        if algorithm != ALGORITHM {
            return Err(cannot_sign(&format!("a request with the scheme `{algorithm:.40}`")));
        }
        let field =
            |name: &str| fields.split(',').find_map(|field| field.trim().strip_prefix(name));
        let scope = Vec::from_iter(field("Credential=").unwrap_or_default().rsplit('/'));
        let is_name = |text: &&str| {
            text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
        };
        match (&scope[..], field("SignedHeaders=")) {
            (["aws4_request", service, region, _, _, ..], Some(headers))
                if is_name(service) && is_name(region) =>
            {
                let headers = headers.split(';').map(str::to_lowercase).collect();
                Ok(Some(Self { region: region.to_string(), service: service.to_string(), headers }))
            }
            _ => Err(cannot_sign("a request whose signature is malformed")),
        }
    }
}

/// Returns whether `head` now has the real keys' signature. Call it when nothing else will change `head`.
pub fn sign_again(head: &mut Parts, keys: &AwsKeys) -> Result<bool, Error> {
    let Some(scope) = Scope::of(head)? else { return Ok(false) };
    // With a time of its own choice, a program could have a signature made for later.
    let time = humantime::format_rfc3339_seconds(std::time::SystemTime::now()).to_string();
    sign(head, keys, scope, &time.replace(['-', ':'], ""))
        .ok_or_else(|| cannot_sign("this request"))?;
    Ok(true)
}

fn sign(head: &mut Parts, keys: &AwsKeys, scope: Scope, time: &str) -> Option<()> {
    let sensitive = |bytes: &[u8]| {
        HeaderValue::from_bytes(bytes).ok().map(|mut value| {
            value.set_sensitive(true);
            value
        })
    };
    head.headers.insert(DATE_HEADER, time.parse().ok()?);
    head.headers.remove(SESSION_HEADER);
    if let Some(session) = &keys.session {
        head.headers.insert(SESSION_HEADER, sensitive(session.real.expose())?);
    }
    let Scope { region, service, mut headers } = scope;
    headers.extend(["host", DATE_HEADER, SESSION_HEADER].map(String::from));
    headers.retain(|name| name != "authorization" && head.headers.contains_key(name));
    headers.sort();
    headers.dedup();

    let date = &time[..8];
    let scope = format!("{date}/{region}/{service}/aws4_request");
    let request = hex::encode(Sha256::digest(canonical_request(head, &service, &headers)?));
    let mut key = Value::new([b"AWS4", keys.secret.real.expose()].concat());
    for part in [
        date,
        &region,
        &service,
        "aws4_request",
        &format!("{ALGORITHM}\n{time}\n{scope}\n{request}"),
    ] {
        let mac = Hmac::<Sha256>::new_from_slice(key.expose()).ok()?.chain_update(part);
        key = Value::new(mac.finalize().into_bytes().to_vec());
    }
    let id = String::from_utf8_lossy(keys.id.real.expose());
    let value = format!(
        "{ALGORITHM} Credential={id}/{scope}, SignedHeaders={}, Signature={}",
        headers.join(";"),
        hex::encode(key.expose())
    );
    head.headers.insert(AUTHORIZATION, sensitive(value.as_bytes())?);
    Some(())
}

fn canonical_request(head: &Parts, service: &str, headers: &[String]) -> Option<Vec<u8>> {
    let encode = |bytes: &[u8]| percent_encode(bytes, RESERVED).to_string();
    let encode_anew = |text: &str| encode(&Vec::from_iter(percent_decode_str(text)));
    // Every service but S3 encodes the path a second time.
    let segments = head.uri.path().split('/');
    let segments = segments
        .map(|it| if service.starts_with("s3") { encode_anew(it) } else { encode(it.as_bytes()) });
    let mut parameters = Vec::new();
    for parameter in head.uri.query().unwrap_or_default().split('&').filter(|it| !it.is_empty()) {
        let (name, value) = parameter.split_once('=').unwrap_or((parameter, ""));
        parameters.push((encode_anew(name), encode_anew(value)));
    }
    parameters.sort();
    let query = Vec::from_iter(parameters.iter().map(|(name, value)| format!("{name}={value}")));

    let path = Vec::from_iter(segments).join("/");
    let mut text = format!("{}\n{path}\n{}\n", head.method, query.join("&")).into_bytes();
    for name in headers {
        let words = |value: &HeaderValue| {
            let words =
                value.as_bytes().split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
            Vec::from_iter(words).join(&b' ')
        };
        let values = Vec::from_iter(head.headers.get_all(name).iter().map(words));
        text.extend([name.as_bytes(), b":", &values.join(&b','), b"\n"].concat());
    }
    let payload = match head.headers.get(PAYLOAD_HEADER) {
        Some(stated) => stated.to_str().ok()?,
        None => &head.extensions.get::<PayloadHash>()?.0,
    };
    text.extend(format!("\n{}\n{payload}", headers.join(";")).bytes());
    Some(text)
}

fn cannot_sign(what: &str) -> Error {
    Error::Refused(format!(
        "the gateway cannot sign {what} again. Use Signature Version 4 in the Authorization header"
    ))
}
