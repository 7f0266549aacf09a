//! Sends the three CalDAV requests (RFC 4791) that the actions need.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use roxmltree::Node;
use ureq::http::StatusCode;

use crate::common::address::Address;
use crate::common::environment::required;
use crate::common::http::{Client, Reply};
use crate::common::{Failure, Result};

const NAMESPACE: &str = "urn:ietf:params:xml:ns:caldav";
const CALENDAR_DATA: (&str, &str) = (NAMESPACE, "calendar-data");

pub fn collection() -> Result<Address> {
    Address::new("CALDAV_URL", &required("CALDAV_URL")?)?.join("")
}

pub fn utc(time: Timestamp) -> String {
    time.strftime("%Y%m%dT%H%M%SZ").to_string()
}

pub struct Calendar {
    pub collection: Address,
    client: Client,
}

impl Calendar {
    pub fn new() -> Result<Self> {
        let collection = collection()?;
        let login = format!("{}:{}", required("CALDAV_USER")?, required("CALDAV_PASSWORD")?);
        let client = Client::new(&collection, &format!("Basic {}", BASE64_STANDARD.encode(login)))?;
        Ok(Self { collection, client })
    }

    /// The iCalendar text of each event or series that the server places between the two times.
    /// It is empty for one that the server lists and does not hand out.
    pub fn between(&self, start: Timestamp, end: Timestamp) -> Result<Vec<String>> {
        let start = utc(start);
        let end = utc(end);
        let query = format!(
            r#"<?xml version="1.0" encoding="utf-8"?>
<C:calendar-query xmlns:D="DAV:" xmlns:C="{NAMESPACE}">
  <D:prop><C:calendar-data/></D:prop>
  <C:filter><C:comp-filter name="VCALENDAR"><C:comp-filter name="VEVENT">
    <C:time-range start="{start}" end="{end}"/>
  </C:comp-filter></C:comp-filter></C:filter>
</C:calendar-query>"#
        );
        let headers = [("depth", "1"), ("content-type", "application/xml; charset=utf-8")];
        let reply = self.client.send("REPORT", &self.collection, &headers, &query)?;
        if reply.status != 207 {
            return Err(refusal(&reply));
        }
        let text = String::from_utf8_lossy(&reply.body);
        let document = roxmltree::Document::parse(&text)
            .ok()
            .filter(|document| document.root_element().has_tag_name(("DAV:", "multistatus")))
            .ok_or_else(|| reply.failure("the reply is not CalDAV's XML"))?;
        let mut texts = Vec::new();
        for response in
            document.descendants().filter(|node| node.has_tag_name(("DAV:", "response")))
        {
            if let Some(status) = failed_status(response) {
                let reason = status.canonical_reason().unwrap_or("failed");
                let why = format!("the list is incomplete: {} {reason}", status.as_u16());
                return Err(reply.failure(&why));
            }
            if !is_collection(response) && text_of(response, CALENDAR_DATA).is_none() {
                texts.push(String::new());
            }
        }
        let data = document.descendants().filter(|node| node.has_tag_name(CALENDAR_DATA));
        texts.extend(data.filter_map(|node| node.text()).map(str::to_owned));
        Ok(texts)
    }

    /// Succeeds too if the event is there already, and then leaves it as it is.
    pub fn create(&self, event: &Address, text: &str) -> Result<()> {
        let headers = [("if-none-match", "*"), ("content-type", "text/calendar; charset=utf-8")];
        let reply = self.client.send("PUT", event, &headers, text)?;
        match reply.status.as_u16() {
            201 | 204 | 412 => Ok(()),
            200 if reply.body.trim_ascii().is_empty() => Ok(()),
            // A login page answers 200 too, so look whether the event is there.
            200..300 if self.has(event).is_ok_and(|is_there| is_there) => Ok(()),
            _ => Err(refusal(&reply)),
        }
    }

    pub fn has(&self, event: &Address) -> Result<bool> {
        let reply = self.client.send("GET", event, &[], "")?;
        match reply.status.as_u16() {
            // A login page answers 200 too.
            200 if reply.body.trim_ascii_start().starts_with(b"BEGIN:VCALENDAR") => Ok(true),
            404 => Ok(false),
            _ => Err(refusal(&reply)),
        }
    }
}

/// A 207 has a status for each thing in it, and a server that cuts the list short says 507 there
/// (RFC 4918, section 13). A 403 or 404 for a property only means that this one has no data.
fn failed_status(response: Node) -> Option<StatusCode> {
    let mut statuses = response.descendants().filter(|node| node.has_tag_name(("DAV:", "status")));
    statuses.find_map(|node| {
        let status: StatusCode = node.text()?.split_whitespace().nth(1)?.parse().ok()?;
        let is_of_property = node.parent() != Some(response);
        let is_withheld = is_of_property && matches!(status.as_u16(), 403 | 404);
        if status.is_success() || is_withheld { None } else { Some(status) }
    })
}

/// Some servers list the calendar itself, which has no data.
fn is_collection(response: Node) -> bool {
    text_of(response, ("DAV:", "href")).is_some_and(|href| href.trim().ends_with('/'))
}

fn text_of<'a>(response: Node<'a, '_>, name: (&str, &str)) -> Option<&'a str> {
    response.descendants().find(|node| node.has_tag_name(name))?.text()
}

fn refusal(reply: &Reply) -> Failure {
    reply.failure(match reply.status.as_u16() {
        429 => return reply.rate_limited(None),
        401 => "CALDAV_USER or CALDAV_PASSWORD is wrong",
        403 => "this user may not do that, or CALDAV_URL is not a calendar",
        404 | 409 => "there is no calendar at CALDAV_URL",
        200..300 => "the reply is not what a CalDAV server would send",
        _ => reply.status.canonical_reason().unwrap_or("failed"),
    })
}
