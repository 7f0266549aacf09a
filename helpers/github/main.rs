//! `wardsh-github`: reads pull requests, and comments on them at most once.

mod api;
mod comment;
#[path = "../common/mod.rs"]
mod common;
mod reads;

use std::process::ExitCode;

use api::Api;
use common::bound::Paging;
use common::write::Stage;

/// Reads pull requests on GitHub, and comments on them
#[derive(clap::Parser)]
#[command(name = "wardsh-github", version, arg_required_else_help = false)]
enum Action {
    /// List a repository's open pull requests
    Status {
        /// As owner/name
        #[arg(long, allow_hyphen_values = true, value_parser = repository)]
        repo: String,
        #[command(flatten)]
        paging: Paging,
    },
    /// Show one pull request with its checks
    Pr {
        #[command(flatten)]
        pull: Pull,
        #[command(flatten)]
        paging: Paging,
    },
    /// List a pull request's comments
    Comments {
        #[command(flatten)]
        pull: Pull,
        #[command(flatten)]
        paging: Paging,
    },
    /// Comment on a pull request
    Comment {
        #[command(flatten)]
        pull: Pull,
        /// The comment, in Markdown
        #[arg(long, allow_hyphen_values = true)]
        body: String,
        #[command(flatten)]
        stage: Stage,
    },
}

#[derive(clap::Args)]
struct Pull {
    /// As owner/name
    #[arg(long, allow_hyphen_values = true, value_parser = repository)]
    repo: String,
    /// The pull request's number
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    pr: u64,
}

impl Pull {
    fn conversation(&self) -> String {
        format!("repos/{}/issues/{}/comments", self.repo, self.pr)
    }
}

/// It becomes part of a path, so it must not be able to name another endpoint.
fn repository(text: &str) -> Result<String, &'static str> {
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

fn main() -> ExitCode {
    common::main(|action| match action {
        Action::Status { repo, paging } => reads::status(&Api::new()?, &repo, &paging),
        Action::Pr { pull, paging } => reads::pull_request(&Api::new()?, &pull, &paging),
        Action::Comments { pull, paging } => reads::comments(&Api::new()?, &pull, &paging),
        Action::Comment { pull, body, stage } => comment::run(&pull, &body, &stage),
    })
}
