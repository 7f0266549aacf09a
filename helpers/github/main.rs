//! `wardsh-github`: reads pull requests, and comments on them at most once.

mod api;
mod comment;
#[path = "../common/mod.rs"]
mod common;
mod pull;
mod reads;

use std::process::ExitCode;

use api::Api;
use common::paging::Paging;
use common::write::Stage;
use pull::{Pull, repository};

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

fn main() -> ExitCode {
    common::main(|action| match action {
        Action::Status { repo, paging } => reads::status(&Api::new()?, &repo, &paging),
        Action::Pr { pull, paging } => reads::pull_request(&Api::new()?, &pull, &paging),
        Action::Comments { pull, paging } => reads::comments(&Api::new()?, &pull, &paging),
        Action::Comment { pull, body, stage } => comment::run(&pull, &body, &stage),
    })
}
