//! What agents commonly ask of gh and kubectl, with the wire as the guard.

use serde_json::{Value, json};

use crate::presets::{Preset, with_gh};
use crate::rig::*;
use crate::servers::web::Web;

/// Each but for GETs and GraphQL queries, as its method and its path.
fn changes(requests: &[Value]) -> Vec<String> {
    let text = |request: &Value, name: &str| request[name].as_str().unwrap().to_owned();
    let is_query =
        |it: &Value| it["path"] == "/api/graphql" && !text(it, "body").contains("mutation");
    let changes = requests.iter().filter(|it| it["method"] != "GET" && !is_query(it));
    changes.map(|it| format!("{} {}", text(it, "method"), text(it, "path"))).collect()
}

#[test]
fn gh_gives_help_watches_a_run_and_writes_through_its_api() {
    let (ran, requests) = with_gh(
        "",
        "set -e; for words in '' pr 'pr create' 'pr merge 7' api; do gh $words --help | grep -c USAGE; done
         gh help pr >/dev/null; gh run watch 7 >/dev/null
         gh api graphql -f query='{ a }' >/dev/null; gh api -X GET user -f a=b >/dev/null
         gh api repos/o/r/issues -f title=t | jq -c .request.body
         gh api graphql -f query='mutation { a }' | jq -r .status
         gh api -X POST repos/o/r/issues -f title=t --confirm; echo
         echo 'mutation { a }' > m; gh api graphql -F query=@m --confirm >/dev/null; echo end",
    );
    assert_eq!(
        ran.out, "1\n1\n1\n1\n1\n{\"title\":\"t\"}\ndry-run\n{\"ok\": true}\nend\n",
        "{ran:?}"
    );
    assert_eq!(changes(&requests), ["POST /api/v3/repos/o/r/issues", "POST /api/graphql"]);
}

#[test]
fn gh_merges_and_deletes_only_when_the_operator_lists_that() {
    let calls = "exec >/dev/null
        gh api -X PUT repos/o/r/pulls/7/merge --confirm; gh api -X DELETE repos/o/r/labels/a -f a=b --confirm
        echo 'mutation { x: mergePullRequest(input: {}) { a } }' > m; gh api graphql -F query=@m --confirm";
    let (ran, requests) =
        with_gh("", &format!("{calls}\ngh pr merge 7 --confirm; gh repo delete o/r --confirm"));
    assert_eq!(ran.err.matches("can merge, delete").count(), 3, "{ran:?}");
    assert_eq!(ran.err.matches("is not declared").count(), 2, "{ran:?}");
    assert_eq!(changes(&requests), [""; 0]);
    assert_eq!(changes(&with_gh("writes = ['api']", &format!("echo ran; {calls}")).1).len(), 3);
}

#[test]
fn gh_gets_a_runs_log_from_the_storage_host_without_the_credential() {
    let (ran, requests) = with_gh("redirects = ['localhost']", "gh run view 7 --log-failed");
    assert!(ran.out.contains("one test failed"), "{ran:?}");
    let last = requests.last().unwrap();
    assert_eq!([&last["path"], &last["login"]], ["/signed?key=1", ""]);
}

#[test]
fn only_the_exact_url_of_a_redirect_is_fetched_from_a_storage_host() {
    let rig = Rig::new();
    let (web, store) = (Web::secure(&rig), Web::secure(&rig));
    let (host, storage) = (web.host(), store.host());
    let tool = PROBE.replace("'TOKEN' }", "'TOKEN', placeholder = true }");
    rig.registry(&format!(
        "{SHELL}{tool}writes = ['* write']\nnetwork = ['{host}']\nredirects = ['{storage}']\nca_file = 'BASE/ca.pem'"
    ));
    let url = format!("https://{storage}/signed?key=1");
    let redirect = format!("curl -s 'https://{host}/redirect?{url}'");
    for script in [
        format!("curl -f '{url}'"),
        format!("{redirect}; curl -f '{url}2'"),
        format!("{redirect}; curl -f -d x '{url}'"),
    ] {
        rig.run(&["probe", &script, "write", "--confirm"]).says(22, "is in `redirects`");
    }
    assert!(store.requests().is_empty());
    let with_more =
        format!("{redirect}; curl -fX GET -d note -H 'X-Note: note' -u me:$TOKEN '{url}'");
    rig.run(&["probe", &with_more]).ok();
    let sent = &store.requests()[0];
    assert!(sent["login"] == "" && !sent.to_string().contains("note"), "{sent}");
}

#[test]
fn kubectl_asks_and_compares_as_a_read_and_previews_its_writes() {
    let kubectl = Preset::new("kubectl", "");
    kubectl
        .rig
        .write("m.yaml", "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: m}\ndata: {a: '2'}");
    assert_eq!(kubectl.sh("kubectl auth can-i list pods").ok(), "yes\n");
    assert_eq!(kubectl.sh("kubectl diff -f m.yaml").shows("+  a: \"2\"").code, 1);
    kubectl
        .sh("kubectl delete --help && kubectl apply -h && kubectl create cm n --dry-run=client")
        .ok();
    let apply = "kubectl apply --validate=false -f m.yaml";
    assert_eq!(kubectl.sh(apply).json()["request"]["body"]["data"], json!({ "a": "2" }));
    let sent = || {
        let mut sent = changes(&kubectl.web.requests());
        sent.retain(|change| !change.contains("dryRun=All") && !change.contains("selfsubject"));
        sent.len()
    };
    kubectl.sh("kubectl delete cm m --confirm").says(126, "not declared");
    assert_eq!(sent(), 0);

    kubectl.sh(&format!("{apply} --confirm")).ok();
    let retry = kubectl.sh(&format!("{apply} --request-timeout=50s --confirm")).says(0, "skipped");
    assert_eq!((&retry.json()["status"], sent()), (&json!("skipped-duplicate"), 1));
}

#[test]
fn no_write_of_kubectls_shows_a_secret_but_a_confirmed_apply() {
    let kubectl = Preset::new("kubectl", "");
    kubectl.rig.write("s.yaml", "apiVersion: v1\nkind: Secret\nmetadata: {name: s}");
    let calls = "kubectl annotate -f s.yaml --list --confirm; kubectl label -f s.yaml a=b -o json --confirm
        kubectl apply --validate=false -f s.yaml; kubectl apply --validate=false -f s.yaml --dry-run=client -o json";
    kubectl.sh(&format!("({calls}) | rev")).shows(&reversed("token")).lacks("plum").lacks("cGx1bS");
    assert_eq!(kubectl.rig.files_with("cGx1bS", "~/.local"), [""; 0]);
}
