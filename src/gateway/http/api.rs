//! What the proxy has to know about one kind of HTTP API.

use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::{Bytes, Incoming};
use hyper::http::request::Parts;

use super::echo::Echoes;
use crate::gateway::error::Error;
use crate::registry::Effect;

type BodyError = Box<dyn std::error::Error + Send + Sync>;

/// A request's body on its way to the host: still streaming, read whole, or spooled.
pub type Body = UnsyncBoxBody<Bytes, BodyError>;

pub fn boxed(
    body: impl hyper::body::Body<Data = Bytes, Error: Into<BodyError>> + Send + 'static,
) -> Body {
    body.map_err(Into::into).boxed_unsync()
}

pub trait Api: Send + Sync + 'static {
    /// Tells a read from a change. What is not known to be a read is a change.
    ///
    /// It returns the body to send. If it has to read the body to decide, it may write that and
    /// `head` anew, so that the host cannot understand them in another way.
    fn classify(
        &self,
        head: &mut Parts,
        body: Incoming,
    ) -> impl Future<Output = Result<(Effect, Body), Error>> + Send;

    /// The header that has the placeholder.
    fn credential_header(&self) -> &str;

    /// Replaces the placeholder in `head` with the real credential.
    fn authenticate(&self, head: &mut Parts) -> Authentication;
}

pub struct Authentication {
    /// Whether the request now has a secret, and so must not be sent in the clear.
    pub has_credential: bool,
    /// What to take out of the reply. A host may repeat a credential from an earlier request, so
    /// this is needed in any case.
    pub echoes: Echoes,
}
