//! A request's body on its way to the host: still streaming, read whole, or spooled.

use std::error::Error;
use std::io;

use http_body_util::BodyExt;
use http_body_util::combinators::UnsyncBoxBody;
use hyper::body::Bytes;

pub type Body = UnsyncBoxBody<Bytes, io::Error>;

pub fn boxed<B>(body: B) -> Body
where
    B: hyper::body::Body<Data = Bytes, Error: Into<Box<dyn Error + Send + Sync>>> + Send + 'static,
{
    body.map_err(io::Error::other).boxed_unsync()
}
