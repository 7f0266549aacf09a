//! Lets a tool follow a declared host's redirect to a storage host, and fetch nothing else there.
//!
//! Anyone can own a name at such a host, so no byte that the tool has chosen may reach one.

use std::collections::VecDeque;
use std::sync::{Mutex, PoisonError};

use hyper::header::{HOST, HeaderMap, HeaderValue, LOCATION, USER_AGENT};
use hyper::http::request::Parts;
use hyper::http::response;
use hyper::{Method, Uri};

use crate::gateway::error::Error;

/// Only the latest are remembered.
const MAX_REMEMBERED: usize = 256;

#[derive(Default)]
pub struct Redirects(Mutex<VecDeque<String>>);

impl Redirects {
    pub fn remember(&self, reply: &response::Parts) {
        let location = reply.headers.get(LOCATION).filter(|_| reply.status.is_redirection());
        let Some(url) = location.and_then(|value| normal_url(value.as_bytes())) else { return };
        let mut urls = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        urls.push_front(url);
        urls.truncate(MAX_REMEMBERED);
    }

    /// Refuses `request` unless a redirect has named it. Its headers are replaced.
    pub fn admit(&self, request: &mut Parts, origin: &str) -> Result<(), Error> {
        let url = normal_url(format!("{origin}{}", request.uri).as_bytes());
        let urls = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let is_download = request.method == Method::GET || request.method == Method::HEAD;
        if !is_download || !url.is_some_and(|url| urls.contains(&url)) {
            return Err(Error::Refused(format!(
                "{origin} is in `redirects`, so the tool may only GET a URL there that one of its \
                 own hosts has just redirected it to"
            )));
        }
        let (_, authority) = origin.split_once("://").unwrap_or_default();
        request.headers = HeaderMap::new();
        request.headers.extend(authority.parse().ok().map(|host| (HOST, host)));
        request.headers.insert(USER_AGENT, HeaderValue::from_static("wardsh"));
        Ok(())
    }
}

/// With its host in lower case and its port spelt out. `None` for a relative one.
fn normal_url(text: &[u8]) -> Option<String> {
    let url = Uri::try_from(text).ok()?;
    let scheme = url.scheme_str()?;
    let port = url.port_u16().unwrap_or(if scheme == "https" { 443 } else { 80 });
    Some(format!("{scheme}://{}:{port}{}", url.host()?.to_lowercase(), url.path_and_query()?))
}
