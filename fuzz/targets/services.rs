//! The parsers of PostgreSQL's protocol, SQL, AWS's signatures, WebSocket frames and MCP's parameters.
#![no_main]

use wardsh::gateway::http::aws::{self, Scope};
use wardsh::gateway::http::{boxed, websocket};
use wardsh::gateway::postgres::login::Startup;
use wardsh::gateway::postgres::message::Message;
use wardsh::gateway::postgres::sql::{self, Kind};
use wardsh::policy::WireRules;
use wardsh::registry::ServerTool;

fn statements(text: &[u8]) {
    for statement in sql::statements(text) {
        assert_eq!(sql::statements(statement), [statement]);
        sql::kind(statement);
    }
    // No comment hides a statement that commits.
    let comment = String::from_utf8_lossy(text).replace(['\n', '\r'], " ");
    let kind = sql::kind(format!("--{comment}\nCOMMIT").as_bytes());
    assert!(matches!(kind, Kind::Commit | Kind::Change));
}

async fn message(input: &[u8]) {
    let _ = Startup::parse(3 << 16, input).map(|startup| startup.get("user").is_some());
    let Ok(message) = Message::read(&mut &input[..]).await else { return };
    let _ = message.strings::<2>();
    let mut written = Vec::new();
    message.write(&mut written).await.unwrap();
    assert!(input.starts_with(&written));
}

async fn frame(input: &[u8]) {
    let mut passed = Vec::new();
    if websocket::pass_frame(&mut &input[..], &mut passed, &Default::default()).await.is_ok() {
        assert!(input.starts_with(&passed));
    }
}

async fn signed_request(text: &str) {
    let [target, login, body] = text.splitn(3, '\n').collect::<Vec<_>>()[..] else { return };
    let request = hyper::Request::post(target).header("authorization", login).body(());
    let Ok((mut head, ())) = request.map(hyper::Request::into_parts) else { return };
    let is_s3 =
        Scope::of(&head).is_ok_and(|scope| scope.is_some_and(|it| it.service.starts_with("s3")));
    // Whatever else a form has, a call that makes a credential is refused.
    let body = boxed(format!("{body}&Action=AssumeRole"));
    assert!(aws::classify(&mut head, body, &WireRules::default()).await.is_err() || is_s3);
}

/// A value that comes over MCP reaches the server as it was, or not at all.
fn parameter(text: &str) {
    let Some((schema, value)) = text.split_once('\n') else { return };
    let tool = format!(r#"{{"name": "t", "inputSchema": {{"properties": {{"p": {schema}}}}}}}"#);
    let Ok(tool) = serde_json::from_str::<ServerTool>(&tool) else { return };
    tool.usage();
    let _ = tool.arguments(&[("p".into(), vec![Some(value.into()), None])].into());
    let value = serde_json::Value::from(value);
    let sent = tool.arguments(&[("p".into(), vec![Some(tool.text_of("p", &value))])].into());
    assert!(sent.is_err() || sent.is_ok_and(|sent| sent["p"] == value || sent["p"].is_array()));
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = String::from_utf8_lossy(input);
    statements(input);
    parameter(&text);
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        message(input).await;
        frame(input).await;
        signed_request(&text).await;
    });
});
