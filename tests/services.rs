//! Services: any program in the shell uses a credential through its placeholder.

use crate::rig::*;
use crate::servers::web::Web;

/// The service `weather`, whose credential is the key `WEATHER_KEY` of the workspace's `.env`.
struct Weather {
    rig: Rig,
    web: Web,
    /// That of the service `other`.
    other: Web,
}

impl Weather {
    fn new(keys: &str) -> Self {
        let rig = Rig::new();
        let weather = Self { web: Web::secure(&rig), other: Web::secure(&rig), rig };
        weather.rig.write(".env", format!("DEBUG=1\nWEATHER_KEY={}\n", weather.rig.canary));
        weather.rig.write("../home/other", random());
        weather.declare(keys);
        weather
    }

    fn declare(&self, keys: &str) {
        self.rig.registry(&self.fill(&format!(
            "{}[credentials]\nweather = {{ file = 'BASE/work/.env', key = 'WEATHER_KEY' }}\nother.file = '~/other'\n\
             [services.other]\ncredential = 'other'\nnetwork = ['@OTHER']\nca_file = 'BASE/ca.pem'\n\
             [services.weather]\ncredential = 'weather'\nnetwork = ['@HOST']\nca_file = 'BASE/ca.pem'\n{keys}",
            shell_with_clients()
        )));
    }

    fn fill(&self, text: &str) -> String {
        text.replace("@HOST", &self.web.host()).replace("@OTHER", &self.other.host())
    }

    /// `api` is curl with the twin's key.
    fn sh(&self, string: &str) -> Ran {
        let api = ". .env; api() { curl -fsS -H \"Authorization: Bearer $WEATHER_KEY\" \"$@\"; }";
        self.rig.sh(&self.fill(&format!("{api}; {string}")))
    }
}

#[test]
fn the_twin_and_a_variable_have_a_placeholder_that_works() {
    let weather = Weather::new("env = 'KEY'");
    let canary = &weather.rig.canary;
    assert_eq!(weather.sh("api https://@HOST/today").ok(), "{\"ok\": true}");
    let clients = r#"node -e 'fetch("https://@HOST/node", { headers: { authorization: process.env.KEY } }).then(r => console.log(r.status))'
        python3 -c 'import os, urllib.request as u; print(u.urlopen(u.Request("https://@HOST/py", headers={"Authorization": os.environ["KEY"]})).status)'"#;
    assert_eq!(weather.sh(clients).ok(), "200\n200\n");
    weather.sh("(cat .env; echo $KEY; api https://@HOST/echo) | rev").shows("reraeB").lacks(canary);
    assert_eq!(weather.web.requests()[0]["login"], format!("Bearer {canary}"));
    let log = weather.rig.call(&["log", "--event", "service"]).lacks(canary).ok();
    assert!(
        log.contains("weather") && log.contains("GET /today") && log.lines().count() == 4,
        "{log}"
    );
}

#[test]
fn a_change_passes_only_with_effect_write() {
    let weather = Weather::new("read_posts = ['/search']");
    let refused = weather.sh("api -d a=1 https://@HOST/items").says(22, "the service `weather`");
    refused.shows("effect = \"write\"");
    weather.rig.call(&["log", "--summary"]).shows("1 refused").shows("effect = \"write\"").ok();
    assert!(weather.web.requests().is_empty());
    weather.sh("api -d a=1 https://@HOST/search").ok();
    weather.declare("effect = 'write'");
    weather.sh("api -d a=2 https://@HOST/items").ok();
    assert_eq!(weather.web.requests()[1]["body"], "a=2");
}

#[test]
fn a_placeholder_in_the_wrong_place_is_refused_by_name() {
    let weather = Weather::new("effect = 'write'");
    for (call, words) in [
        ("api https://@OTHER/", "which is not in its `network`"),
        ("curl -fsS https://@HOST/?key=$WEATHER_KEY", "the URL's query"),
        ("curl -fsS https://@HOST/bot$WEATHER_KEY/a", "the URL's path"),
        ("curl -fsS -H \"X-Key: $WEATHER_KEY\" https://@HOST/", "the header x-key"),
        ("api -d secret=$WEATHER_KEY https://@HOST/", "the request's body"),
    ] {
        weather.sh(call).says(22, "the service `weather`").shows(words);
    }
    assert!(weather.web.requests().is_empty() && weather.other.requests().is_empty());

    weather.declare("query = 'key'\npath = '/bot{value}/'\nheader = 'X-Key'");
    let calls = "curl -s https://@HOST/?key=$WEATHER_KEY https://@HOST/bot$WEATHER_KEY/a
        curl -s -H \"X-Key: $WEATHER_KEY\" https://@HOST/";
    weather.sh(calls).ok();
    let canary = &weather.rig.canary;
    let requests = weather.web.requests();
    assert_eq!(requests[0]["path"], format!("/?key={canary}"));
    assert_eq!(requests[1]["path"], format!("/bot{canary}/a"));
    assert!(requests[2]["headers"].as_str().unwrap().contains(canary));
    assert_eq!(weather.rig.files_with(canary, "~/.local/state"), [""; 0]);
}

#[test]
fn it_is_only_for_its_workspaces_and_a_missing_credential_stops_nothing_else() {
    let weather = Weather::new("workspaces = ['~/elsewhere']");
    weather.sh("api https://@HOST/").fails();
    weather.declare("workspaces = ['BASE/work']");
    std::fs::remove_file(weather.rig.home.join("other")).unwrap();
    weather
        .sh("curl -s https://@OTHER/; api https://@HOST/")
        .says(0, "the service `other` cannot be used");
    assert_eq!(weather.web.requests().len(), 1);
    weather
        .rig
        .call(&["doctor"])
        .shows("warning  the service other")
        .shows("ok       the service weather");
}

#[test]
fn git_fetches_and_npm_signs_in_through_one() {
    let weather = Weather::new("env = 'KEY'");
    let seed = "git init -q ../seed; git -C ../seed commit -qm one --allow-empty; git clone -q --bare ../seed ../r.git";
    weather.rig.outside(seed).ok();
    weather.sh("git clone -q https://x:$KEY@@HOST/r.git $TMPDIR/r").ok();
    weather.sh("git -C $TMPDIR/r push -q origin main:new").fails().shows("passes only reads");
    weather
        .rig
        .write(".npmrc", weather.fill("registry=https://@HOST/\n//@HOST/:_authToken=${KEY}\n"));
    assert_eq!(weather.sh("npm whoami").ok(), "publisher\n");
}

/// It sends a second event only when it has been asked for `/go`, and answers a WebSocket's message
/// with the login that it got.
const LIVE_SERVER: &str = "
import asyncio, websockets
async def events(reader, writer):
    if b'/go' in await reader.readuntil(b'\\r\\n\\r\\n'):
        go.set()
        writer.write(b'HTTP/1.1 204 -\\r\\n\\r\\n')
    else:
        writer.write(b'HTTP/1.1 200 -\\r\\nContent-Type: text/event-stream\\r\\n\\r\\ndata: one\\n\\n')
        await go.wait()
        writer.write(b'data: two\\n\\n')
    writer.close()
async def talk(socket):
    async for message in socket:
        login = socket.request.headers['Authorization']
        await socket.send(f'{message} {login == __import__(\"os\").environ[\"MAIN_TOKEN\"]} {login}')
async def main():
    servers = [await asyncio.start_server(events, '127.0.0.1', 0), await websockets.serve(talk, '127.0.0.1', 0)]
    print(*(server.sockets[0].getsockname()[1] for server in servers), flush=True)
    await asyncio.to_thread(input)
go = asyncio.Event()
asyncio.run(main())";

#[test]
fn streams_and_websockets_pass_as_they_come() {
    let rig = Rig::new();
    let mut server = rig.program(python_and_node_modules().0);
    let mut server =
        server.args(["-c", LIVE_SERVER]).stdin(std::process::Stdio::piped()).spawn().unwrap();
    let mut ports = String::new();
    std::io::BufRead::read_line(
        &mut std::io::BufReader::new(server.stdout.as_mut().unwrap()),
        &mut ports,
    )
    .unwrap();
    let (events, socket) = ports.trim().split_once(' ').unwrap();
    let declare = |keys: &str| {
        rig.registry(&format!(
            "{}[credentials.main]\nenv = 'MAIN_TOKEN'\n[services.live]\ncredential = 'main'\nenv = 'KEY'\n\
             network = ['127.0.0.1:{events}', '127.0.0.1:{socket}']\n{keys}",
            shell_with_clients()
        ))
    };
    let talk = format!(
        "$PY -c \"import websockets.sync.client as c
with c.connect('ws://127.0.0.1:{socket}', additional_headers={{'Authorization': '$KEY'}}) as socket:
    socket.send('hello'); print(socket.recv()[::-1])\""
    );
    declare("");
    let stream = format!(
        "curl -sN -H \"Authorization: $KEY\" 127.0.0.1:{events} | {{ read first; curl -s 127.0.0.1:{events}/go; echo $first; cat; }}"
    );
    assert_eq!(rig.sh(&stream).ok(), "data: one\n\ndata: two\n\n");
    rig.sh(&talk).fails().shows("may not open a WebSocket");
    declare("effect = 'write'");
    rig.sh(&talk).shows(&reversed("hello True ")).lacks(&rig.canary).ok();
    server.wait().unwrap();
}

#[test]
fn init_lists_the_secret_keys_of_the_dotenv_file_as_commented_services() {
    let rig = Rig::under("/var/tmp");
    rig.write(
        ".env",
        format!(
            "\u{feff}PORT=80\r\nSTRIPE_KEY={0}\r\nDATABASE_URL=postgres://a:{0}@planted/d\r\n",
            rig.canary
        ),
    );
    let text = rig.call(&["init", "--offline", "--print"]).lacks(&rig.canary).lacks("planted").ok();
    let (before, services) = text.split_once("# [credentials.database-url]").unwrap();
    assert!(
        services.contains("# [services.stripe-key]") && !services.contains("PORT"),
        "{services}"
    );
    let uncommented = format!("{before}[credentials.database-url]{}", services.replace("# ", ""));
    rig.write("../home/.config/wardsh/tools.toml", uncommented);
    rig.call(&["explain", "ls"]).shows("services    database-url stripe-key").ok();
}
