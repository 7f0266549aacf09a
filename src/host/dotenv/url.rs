//! Splits a URL as people write one in a dotenv file.

pub struct Url<'a> {
    pub scheme: &'a str,
    pub login: Option<&'a str>,
    pub host: &'a str,
    /// From the first character after the port.
    pub rest: &'a str,
}

impl<'a> Url<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let (scheme, after) = text.split_once("://")?;
        let is_scheme = scheme.len() <= 32
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.:".contains(c));
        if !is_scheme || text.contains(char::is_whitespace) {
            return None;
        }
        let end_of = |text: &str| text.find(['/', '?', '#', ';']).unwrap_or(text.len());
        // People do not escape their passwords, so one may hold anything. But after a port, an `@`
        // that begins a name or stands in a parameter ends no password.
        let authority = &after[..end_of(after)];
        let may_end_password = after
            .rsplit_once('@')
            .is_some_and(|(before, _)| !before.ends_with('/') && !before.contains('='));
        let has_password = authority
            .split_once(':')
            .is_some_and(|(_, port)| port.parse::<u16>().is_err() || may_end_password);
        let login =
            if has_password { after } else { authority }.rsplit_once('@').map(|(login, _)| login);
        let host = &after[login.map_or(0, |login| login.len() + 1)..];
        let (host, rest) = host.split_at(end_of(host));
        Some(Self { scheme, login, host, rest })
    }

    /// Each name with its value.
    pub fn parameters(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        self.rest
            .split(['?', '&', ';', '#'])
            .skip(1)
            .map(|pair| pair.split_once('=').unwrap_or(("", pair)))
    }

    pub fn path(&self) -> &'a str {
        self.rest.split(['?', '&', ';', '#']).next().unwrap_or_default()
    }

    /// All that says where it leads, by any program's reading.
    pub fn destination(&self) -> Vec<String> {
        let before_path = self.rest.split(['/', '?']).next().unwrap_or_default();
        let mut parts = [self.scheme, self.login.unwrap_or_default(), self.host, before_path]
            .map(str::to_owned)
            .to_vec();
        // PostgreSQL's clients, for one, also take the host from a parameter.
        let parameters = self.parameters().map(|(name, value)| format!("{name}={value}"));
        parts.extend(parameters.filter(|pair| {
            ["host", "server", "proxy", "%"].iter().any(|word| pair.to_lowercase().contains(word))
        }));
        parts
    }
}
