//! Tells AWS's reads from its changes by the operation, since most of its services read by POST.

use http_body_util::{BodyExt, Full, Limited};
use hyper::Method;
use hyper::header::{self, HeaderValue};
use hyper::http::request::Parts;
use percent_encoding::percent_decode;
use sha2::{Digest, Sha256};

use super::signature::{PAYLOAD_HEADER, PayloadHash, Scope};
use crate::gateway::error::Error;
use crate::gateway::http::body::{Body, boxed};
use crate::gateway::http::classify::{Verdict, classify as classify_by_method};
use crate::policy::WireRules;
use crate::registry::Effect;

/// Of a body that must be hashed before it is sent. S3's clients state the hash themselves.
const MAX_HASHED_BODY: usize = 64 << 20;
/// How the names of operations that only read begin.
const READING: &str = "BatchDescribe BatchGet Describe Estimate Filter Get Head List Lookup Query \
    Scan Search Select Simulate TransactGet Validate";
/// Those of CloudWatch Logs. Athena's `StartQueryExecution` can drop a table.
const READING_WHOLE: [&str; 2] = ["StartQuery", "StopQuery"];
/// These pass a request on to the operator's own code, whatever operation it names.
const OPEN_SERVICES: [&str; 5] = ["execute-api", "lambda", "es", "aoss", "appsync"];
/// An operation makes a credential if its name begins with one of these and has one of the next.
const MAKING: &str = "Admin Assume Create Download Generate Get Initiate Reset Respond Update";
const CREDENTIALS: &str = "AccessDetails AccessKey AuthChallenge ComputeAccess Credential InitiateAuth InstanceAccess \
    KeyPair LoginProfile Password Presigned Role Root Token";
/// The paths and parameters by which the services with no named operations make one.
const MAKING_PATHS: [&str; 4] = [
    "/authorization-token",
    "/federation/credentials",
    "/dataaccess",
    "/assume-role-for-pod-identity",
];

/// The names of the operations that a request asks for. It travels in the request's extensions.
#[derive(Clone)]
struct Operations(Vec<String>);

/// Returns the request's effect, and the body to send.
pub async fn classify(
    head: &mut Parts,
    mut body: Body,
    rules: &WireRules,
) -> Result<(Effect, Body), Error> {
    let service = Scope::of(head)?.map_or(String::new(), |scope| scope.service);
    let is_s3 = service.starts_with("s3");
    let mut form = Vec::new();
    if !is_s3 || !head.headers.contains_key(PAYLOAD_HEADER) {
        let Ok(whole) = Limited::new(body, MAX_HASHED_BODY).collect().await else {
            return Err(Error::Refused(
                "a request to AWS may have at most 64 MiB, but for S3".into(),
            ));
        };
        let whole = whole.to_bytes();
        head.extensions.insert(PayloadHash(hex::encode(Sha256::digest(&whole))));
        if head.headers.remove(header::TRANSFER_ENCODING).is_some() {
            head.headers.insert(header::CONTENT_LENGTH, whole.len().into());
        }
        if service == "ssm" && rules.withholds_secrets && asks_to_decrypt(&whole) {
            return Err(stored_secret("WithDecryption"));
        }
        form = actions_in(&whole);
        body = boxed(Full::new(whole));
    }
    let names = if is_s3 { Vec::new() } else { operations(head, form) };
    let effect = judge(head, &service, &names, rules)?;
    head.extensions.insert(Operations(names));
    Ok((effect, body))
}

/// `None` for a request that goes by its method and path.
pub fn operation_of(head: &Parts) -> Option<String> {
    let Operations(names) = head.extensions.get()?;
    names.first().map(|name| format!("{name:.80}"))
}

/// In every place where some service looks, since nobody knows which this one does.
fn operations(head: &Parts, mut names: Vec<String>) -> Vec<String> {
    names.extend(actions_in(head.uri.query().unwrap_or_default().as_bytes()));
    for target in head.headers.get_all("x-amz-target").iter().map(HeaderValue::as_bytes) {
        let target = String::from_utf8_lossy(target);
        names.extend(target.rsplit('.').next().map(String::from));
    }
    names.extend(head.uri.path().split_once("/operation/").map(|(_, name)| name.to_owned()));
    names
}

fn actions_in(form: &[u8]) -> Vec<String> {
    let decode = |bytes| percent_decode(bytes).decode_utf8_lossy().trim().to_owned();
    let mut names = Vec::new();
    for pair in form.split(|byte| b"&;".contains(byte)) {
        let Some(at) = memchr::memchr(b'=', pair).filter(|&at| at <= 32) else { continue };
        if ["action", "operation"].contains(&&*decode(&pair[..at]).to_lowercase()) {
            names.push(decode(&pair[at + 1..]));
        }
    }
    names
}

fn judge(
    head: &Parts,
    service: &str,
    names: &[String],
    rules: &WireRules,
) -> Result<Effect, Error> {
    let path = head.uri.path();
    let query = head.uri.query().unwrap_or_default();
    let decoded = percent_decode(path.as_bytes()).decode_utf8_lossy().to_lowercase();
    let is_making_path = match service {
        "s3" | "s3express" => {
            decoded.ends_with("/accessgrantsinstance/dataaccess")
                || query.split('&').any(|it| it.trim_end_matches('=') == "session")
        }
        _ => {
            !OPEN_SERVICES.contains(&service)
                && MAKING_PATHS.iter().any(|end| decoded.trim_end_matches('/').ends_with(end))
        }
    };
    let making = names.iter().map(String::as_str).find(|name| makes_credential(name));
    if let Some(name) = making.or(is_making_path.then_some(path)) {
        return Err(Error::Refused(format!(
            "{name:.80} would hand out a credential, so it is never sent. Ask the operator to declare \
             that credential instead"
        )));
    }
    if rules.withholds_secrets
        && names.iter().any(|name| name.to_lowercase().ends_with("getsecretvalue"))
    {
        return Err(stored_secret("GetSecretValue"));
    }

    // Any other path may be a REST service's, which would ignore the name.
    let takes_operations = !OPEN_SERVICES.contains(&service)
        && (path == "/"
            || service == "sqs"
            || path.starts_with("/service/") && !path.contains(['.', '%']));
    let is_read = if names.is_empty() || !takes_operations {
        names.iter().all(|name| is_reading(name))
            && classify_by_method(head, rules) == Verdict::Read
    } else {
        [Method::GET, Method::POST].contains(&head.method)
            && names.iter().all(|name| is_reading(name))
    };
    Ok(if is_read { Effect::Read } else { Effect::Write })
}

fn asks_to_decrypt(body: &[u8]) -> bool {
    let request: serde_json::Value = serde_json::from_slice(body).unwrap_or_default();
    request.get("WithDecryption").is_some_and(|it| it != false)
}

fn stored_secret(what: &str) -> Error {
    Error::Refused(format!(
        "{what} would hand out a stored secret. Ask the operator for a tool that uses it for you"
    ))
}

fn is_reading(name: &str) -> bool {
    READING_WHOLE.contains(&name)
        || name.chars().all(|c| c.is_ascii_alphanumeric())
            && READING.split_whitespace().any(|start| name.starts_with(start))
}

fn makes_credential(name: &str) -> bool {
    let name = name.to_lowercase();
    let has = |words: &str, is_there: &dyn Fn(&str) -> bool| {
        words.split_whitespace().any(|word| is_there(&word.to_lowercase()))
    };
    let is_about_one =
        has("Policy Report LastUsed Info GetLoginProfile GetKeyPair KeyPairs", &|end| {
            name.ends_with(end)
        });
    // A role is a credential only when it is assumed.
    let is_about_role =
        name.contains("role") && !name.starts_with("assume") && !name.contains("credential");
    has(MAKING, &|start| name.starts_with(start))
        && has(CREDENTIALS, &|word| name.contains(word))
        && !is_about_one
        && !is_about_role
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_operation_is_a_read_a_change_or_never_sent() {
        // The service, the method, the target, X-Amz-Target and the body.
        for (request, expected) in [
            ("sts POST /  Action=GetCallerIdentity&Version=1", "Read"),
            ("logs POST / Logs_20140328.FilterLogEvents ", "Read"),
            ("iam POST /  Action=GetRole", "Read"),
            ("iam POST /  Action=GetCredentialReport", "Read"),
            ("monitoring POST /service/G/operation/ListMetrics  ", "Read"),
            ("eks GET /clusters  ", "Read"),
            ("sqs POST /1/q  Action=ReceiveMessage", "Write"),
            ("sqs GET /?Action=PurgeQueue  ", "Write"),
            ("sqs POST / AmazonSQS.ListQueues Action=PurgeQueue", "Write"),
            ("ec2 POST /?Action=DescribeVpcs  %41ction=TerminateInstances", "Write"),
            ("eks DELETE /clusters/c X.ListClusters ", "Write"),
            ("eks POST /clusters  Action=ListClusters", "Write"),
            ("execute-api POST /  Action=ListThings", "Write"),
            ("ec2 POST /  ", "Write"),
            ("logs POST / Logs_20140328.StartQuery ", "Read"),
            ("iam POST /  Action=GetLoginProfile", "Read"),
            ("athena POST / AmazonAthena.StartQueryExecution ", "Write"),
            ("ec2 POST /  Action=CreateKeyPair", "Refused"),
            ("lightsail POST / L.GetInstanceAccessDetails ", "Refused"),
            ("cognito-idp POST / C.InitiateAuth ", "Refused"),
            ("sagemaker POST / S.CreatePresignedDomainUrl ", "Refused"),
            ("sts POST /  Action=AssumeRole", "Refused"),
            ("sts GET /?Action=getsessiontoken  ", "Refused"),
            ("iam POST /  Action=CreateAccessKey", "Refused"),
            ("ecr POST / A.GetAuthorizationToken ", "Refused"),
            ("secretsmanager POST / secretsmanager.BatchGetSecretValue ", "Refused"),
            ("codeartifact POST /v1/authorization-token?domain=d  ", "Refused"),
            ("s3express GET /?session  ", "Refused"),
        ] {
            let [service, method, target, named, body] = request.split(' ').collect::<Vec<_>>()[..]
            else {
                panic!("{request}")
            };
            let mut builder = hyper::Request::builder().method(method).uri(target);
            if !named.is_empty() {
                builder = builder.header("x-amz-target", named);
            }
            let (head, ()) = builder.body(()).unwrap().into_parts();
            let rules = WireRules { withholds_secrets: true, ..WireRules::default() };
            let found = format!(
                "{:?}",
                judge(&head, service, &operations(&head, actions_in(body.as_bytes())), &rules)
            );
            assert!(found.contains(&format!("({expected}")), "{request}: {found}");
        }
    }
}
