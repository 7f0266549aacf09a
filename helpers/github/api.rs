//! Follows the conventions of GitHub's REST API: the token, errors, rate limits and paging.

use serde_json::Value;

use crate::common::address::Address;
use crate::common::environment::{required, variable};
use crate::common::http::{Client, Reply};
use crate::common::{Failure, Result, bound, write};

const HEADERS: [(&str, &str); 3] = [
    ("accept", "application/vnd.github+json"),
    ("content-type", "application/json"),
    ("x-github-api-version", "2022-11-28"),
];

const MAX_PAGES: usize = 200;

pub fn server() -> Result<Address> {
    let url = variable("GITHUB_API_URL")?;
    Address::new("GITHUB_API_URL", url.as_deref().unwrap_or("https://api.github.com"))
}

pub struct Api {
    pub server: Address,
    client: Client,
    token: String,
}

pub struct Page {
    pub entries: Vec<Value>,
    reply: Reply,
}

impl Api {
    pub fn new() -> Result<Self> {
        let server = server()?;
        let token = required("GITHUB_TOKEN")?.trim().to_owned();
        if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
            return Err(Failure::new("GITHUB_TOKEN does not hold a token"));
        }
        Ok(Self { client: Client::new(&server, &format!("Bearer {token}"))?, server, token })
    }

    pub fn send(&self, method: &str, path: &str, body: &str) -> Result<Reply> {
        self.client.send(method, &self.server.join(path)?, &HEADERS, body)
    }

    /// The JSON of a successful reply, provided that it has the shape which `expected` tests for.
    pub fn read(&self, reply: &Reply, expected: impl Fn(&Value) -> bool) -> Result {
        let json = serde_json::from_slice::<Value>(&reply.body);
        if !reply.status.is_success() {
            return Err(self.refusal(reply, &json.unwrap_or_default()));
        }
        match json {
            Ok(json) if expected(&json) => Ok(json),
            Ok(_) => Err(reply.failure("the reply is not what GitHub would send")),
            Err(_) if reply.body.is_empty() => Err(reply.failure("the reply is empty")),
            Err(_) => Err(reply.failure("the reply is not JSON")),
        }
    }

    fn refusal(&self, reply: &Reply, json: &Value) -> Failure {
        // A proxy may quote the request back, token and all.
        let message = json["message"].as_str().filter(|message| !message.contains(&self.token));
        let message = message.or(reply.status.canonical_reason()).unwrap_or("failed");
        let is_quota_spent = reply.header("x-ratelimit-remaining") == Some("0");
        let is_limited = is_quota_spent
            || reply.header("retry-after").is_some()
            // A secondary rate limit may have no sign but the words of its message.
            || message.to_lowercase().contains("rate limit");
        match reply.status.as_u16() {
            status @ (403 | 429) if is_limited || status == 429 => {
                let reset = reply.header("x-ratelimit-reset").filter(|_| is_quota_spent);
                let reset = reset.and_then(|time| time.parse::<u64>().ok());
                reply.rate_limited(reset.map(|time| time.saturating_sub(write::now().as_secs())))
            }
            401 => reply.failure("bad credentials; GITHUB_TOKEN is wrong or has expired"),
            404 => reply.failure("not found, or the token may not see it"),
            _ => reply.failure(&(bound::cut(message, 160) + &self.details(json))),
        }
    }

    /// A 422 says only "Validation Failed", and has what to change in `errors`.
    fn details(&self, json: &Value) -> String {
        let describe = |error: &Value| {
            let fields = [&error["resource"], &error["field"], &error["code"], &error["message"]];
            let words = fields.into_iter().chain([error]).filter_map(Value::as_str);
            // This code only says that there is a message.
            words.filter(|word| *word != "custom").collect::<Vec<_>>().join(" ")
        };
        let errors = match &json["errors"] {
            Value::Array(errors) => &errors[..],
            one => std::slice::from_ref(one),
        };
        let details = errors.iter().map(describe);
        let details = details.filter(|text| !text.is_empty() && !text.contains(&self.token));
        details.map(|text| format!("; {text}")).collect()
    }

    /// The first page of a list, which lies at the JSON pointer `within` in each reply.
    pub fn first_page(&self, path: &str, within: &str) -> Result<Page> {
        let separator = if path.contains('?') { '&' } else { '?' };
        self.page(&self.server.join(&format!("{path}{separator}per_page=100"))?, within)
    }

    pub fn page(&self, address: &Address, within: &str) -> Result<Page> {
        let reply = self.client.send("GET", address, &HEADERS, "")?;
        let mut json = self.read(&reply, |json| {
            let list = json.pointer(within).and_then(Value::as_array);
            list.is_some_and(|list| list.iter().all(Value::is_object))
        })?;
        let entries = json.pointer_mut(within).and_then(Value::as_array_mut).map(std::mem::take);
        Ok(Page { entries: entries.unwrap_or_default(), reply })
    }

    /// What `keep` makes of each entry, from `page` to the end. Whole entries are too big to hold.
    pub fn rest(
        &self,
        mut page: Page,
        within: &str,
        mut keep: impl FnMut(&Value) -> Option<Value>,
    ) -> Result<Vec<Value>> {
        let mut kept = Vec::new();
        let mut visited = Vec::new();
        loop {
            kept.extend(page.entries.iter().filter_map(&mut keep));
            let Some(next) = page.link("next")? else { return Ok(kept) };
            if visited.contains(&next) || visited.len() + 1 == MAX_PAGES {
                return Err(Failure::new(format!("the list does not end in {MAX_PAGES} pages")));
            }
            page = self.page(&next, within)?;
            visited.push(next);
        }
    }

    pub fn list(
        &self,
        path: &str,
        within: &str,
        keep: impl FnMut(&Value) -> Option<Value>,
    ) -> Result<Vec<Value>> {
        self.rest(self.first_page(path, within)?, within, keep)
    }
}

impl Page {
    /// Where the `Link` header says that the `next` or the `last` page is.
    pub fn link(&self, relation: &str) -> Result<Option<Address>> {
        for link in self.reply.header("link").unwrap_or_default().split('<') {
            if let Some((target, parameters)) = link.split_once('>')
                && parameters.split(['"', '=', ' ', ';', ',']).any(|word| word == relation)
            {
                return self.reply.address.follow(target).map(Some);
            }
        }
        Ok(None)
    }
}
