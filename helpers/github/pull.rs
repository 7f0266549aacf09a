//! The arguments that name a repository, or one of its pull requests.

#[derive(clap::Args)]
pub struct Pull {
    /// As owner/name
    #[arg(long, allow_hyphen_values = true, value_parser = repository)]
    pub repo: String,
    /// The pull request's number
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    pub pr: u64,
}

impl Pull {
    /// The API's path for the comments that are not on a line of code.
    pub fn comments_path(&self) -> String {
        format!("repos/{}/issues/{}/comments", self.repo, self.pr)
    }
}

/// The name becomes part of a path, so it must not be able to name another endpoint.
pub fn repository(text: &str) -> Result<String, &'static str> {
    let is_name = |part: &str| {
        !matches!(part, "" | "." | "..")
            && part.len() <= 100
            && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    match text.split_once('/') {
        Some((owner, name)) if is_name(owner) && is_name(name) => Ok(text.to_owned()),
        _ => Err("expected owner/name"),
    }
}
