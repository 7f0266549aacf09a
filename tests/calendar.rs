//! `wardsh-calendar` as a plain program, against Radicale.

use std::process::Command;

use serde_json::{Value, json};

use crate::rig::{Ran, random};
use crate::servers::radicale::{Radicale, USER};
use crate::servers::{Answer, Server, helper, write_key};

const BERLIN: &str = "Europe/Berlin";
const LUNCH: [&str; 3] = ["add", "--title=Lunch", "--start=2026-07-01T12:30"];

fn command_at(url: &str, password: &str, args: &[&str]) -> Command {
    let mut command = helper("wardsh-calendar", args);
    command.env("CALDAV_URL", url).env("CALDAV_USER", USER).env("CALDAV_PASSWORD", password);
    command.env("TZ", BERLIN);
    command
}

fn command(server: &Radicale, args: &[&str]) -> Command {
    command_at(&server.url, &server.password, args)
}

/// Each event of the day as "title start end".
#[track_caller]
fn day(server: &Radicale, zone: &str, date: &str) -> Vec<String> {
    let status = Ran::of(command(server, &["status", "--date", date]).env("TZ", zone)).json();
    assert!(status["events"].is_array() && status.get("unreadableCount").is_none(), "{status}");
    let line = |event: &Value| {
        let fields = ["title", "start", "end"].map(|field| event[field].as_str().unwrap());
        fields.join(" ").replace(&format!("{date}T"), "")
    };
    status["events"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
fn assert_error(command: &mut Command, code: i32, words: &str) -> Ran {
    let ran = Ran::of(command);
    assert_eq!((ran.code, &ran.json()["status"]), (code, &json!("error")), "{ran:?}");
    assert!(ran.out.contains(words) && ran.out.len() < 400, "wanted {words:?}: {ran:?}");
    ran
}

#[test]
fn today_is_the_users_day() {
    let server = Radicale::start();
    server.put(&["SUMMARY:Daily\nLOCATION:Home\nDTSTART;VALUE=DATE:20200101\nRRULE:FREQ=DAILY"]);
    // These two are 25 hours apart, so they never share a date.
    for zone in ["Pacific/Kiritimati", "Pacific/Pago_Pago"] {
        let today = || jiff::Timestamp::now().in_tz(zone).unwrap().date().to_string();
        let (before, status) = (today(), Ran::of(command(&server, &["status"]).env("TZ", zone)));
        let date = if status.json()["date"] == before { before } else { today() };
        let event = json!({
            "title": "Daily", "start": date, "end": date, "allDay": true, "location": "Home",
        });
        let expected = json!({
            "date": date, "timeZone": zone, "eventCount": 1, "events": [event], "truncated": null,
        });
        assert_eq!(status.json(), expected);
    }
}

#[test]
fn a_day_runs_from_the_users_midnight_to_the_next() {
    let server = Radicale::start();
    for event in [
        "SUMMARY:Before\nDTSTART;VALUE=DATE:20260630\nDTEND;VALUE=DATE:20260701",
        "SUMMARY:After\nDTSTART;VALUE=DATE:20260702",
        "SUMMARY:Trip\nDTSTART;VALUE=DATE:20260629\nDTEND;VALUE=DATE:20260702",
        "SUMMARY:Ended\nDTSTART:20260630T210000Z\nDTEND:20260630T220000Z",
        "SUMMARY:Night\nDTSTART:20260630T213000Z\nDURATION:PT1H",
        "SUMMARY:Floating\nDTSTART:20260701T233000",
        "SUMMARY:Call\nDTSTART;TZID=America/New_York:20260701T190000\nDURATION:PT30M",
        "SUMMARY:Off\nSTATUS:CANCELLED\nDTSTART:20260701T100000Z",
    ] {
        server.put(&[event]);
    }
    let trip = "Trip 2026-06-29 2026-07-01";
    let night = "Night 2026-06-30T23:30:00+02:00 00:30:00+02:00";
    assert_eq!(
        day(&server, BERLIN, "2026-07-01"),
        [trip, night, "Floating 23:30:00+02:00 23:30:00+02:00"]
    );
    assert_eq!(
        day(&server, "America/Los_Angeles", "2026-07-01"),
        [trip, "Call 16:00:00-07:00 16:30:00-07:00", "Floating 23:30:00-07:00 23:30:00-07:00"]
    );
}

#[test]
fn a_series_keeps_its_own_clock_and_its_exceptions() {
    let server = Radicale::start();
    server.put(&[
        "SUMMARY:Weekly\nDTSTART;TZID=Europe/Berlin:20200106T090000\nDURATION:PT1H\nSEQUENCE:1\n\
         RRULE:FREQ=WEEKLY;UNTIL=20260504T070000Z\nEXDATE;TZID=Europe/Berlin:20260406T090000",
        "SUMMARY:Moved\nRECURRENCE-ID;TZID=Europe/Berlin:20260413T090000\nSEQUENCE:2\n\
         DTSTART:20260418T120000Z\nDTEND:20260418T123000Z",
        "SUMMARY:Weekly\nRECURRENCE-ID;TZID=Europe/Berlin:20260420T090000\nSTATUS:CANCELLED\n\
         DTSTART;TZID=Europe/Berlin:20260420T090000\nDURATION:PT1H",
    ]);
    server.put(&["SUMMARY:UTC\nDTSTART:20260324T080000Z\nDTEND:20260324T083000Z\n\
         RRULE:FREQ=WEEKLY;COUNT=2\nRDATE:20260410T100000Z"]);
    server.put(&["SUMMARY:Birthday\nDTSTART;VALUE=DATE:19900329\nRRULE:FREQ=YEARLY"]);
    server.put(&["SUMMARY:Rent\nDTSTART;VALUE=DATE:20250131\nDTEND;VALUE=DATE:20250201\n\
         RRULE:FREQ=MONTHLY;BYMONTHDAY=-1\nEXDATE;VALUE=DATE:20260331"]);
    // Berlin's clocks go forward on 29 March.
    for (date, expected) in [
        ("2026-02-28", &["Rent 2026-02-28 2026-02-28"][..]),
        ("2026-03-23", &["Weekly 09:00:00+01:00 10:00:00+01:00"]),
        ("2026-03-24", &["UTC 09:00:00+01:00 09:30:00+01:00"]),
        ("2026-03-29", &["Birthday 2026-03-29 2026-03-29"]),
        ("2026-03-30", &["Weekly 09:00:00+02:00 10:00:00+02:00"]),
        ("2026-03-31", &["UTC 10:00:00+02:00 10:30:00+02:00"]),
        ("2026-04-06", &[]),
        ("2026-04-07", &[]),
        ("2026-04-10", &["UTC 12:00:00+02:00 12:30:00+02:00"]),
        ("2026-04-13", &[]),
        ("2026-04-18", &["Moved 14:00:00+02:00 14:30:00+02:00"]),
        ("2026-04-20", &[]),
        ("2026-05-04", &["Weekly 09:00:00+02:00 10:00:00+02:00"]),
        ("2026-05-11", &[]),
    ] {
        assert_eq!(day(&server, BERLIN, date), expected, "{date}");
    }
}

#[test]
fn a_busy_day_is_paged() {
    let server = Radicale::start();
    server.put(&[
        "SUMMARY:Tick\nDTSTART:20260101T000000Z\nRRULE:FREQ=MINUTELY;INTERVAL=30;COUNT=200",
    ]);
    let status = |more: &[&str]| {
        let ran = Ran::of(command(&server, &["status", "--date=2026-01-02"]).args(more));
        assert!(ran.out.len() <= 3601, "{ran:?}");
        assert_eq!(ran.json()["eventCount"], 48);
        (ran.json()["events"].as_array().unwrap().len(), ran.json()["truncated"].clone())
    };
    assert_eq!(status(&[]), (10, json!("38 more; --all shows them")));
    let (shown, truncated) = status(&["--all"]);
    assert_eq!(truncated, format!("{} more; --all --page 2 shows the next", 48 - shown));
    assert_eq!(status(&["--all", "--page=2"]), (48 - shown, json!(null)));
}

#[test]
fn what_cannot_be_understood_is_pointed_out() {
    let object = |lines| {
        format!(
            "<calendar-data xmlns='urn:ietf:params:xml:ns:caldav'>BEGIN:VCALENDAR\nBEGIN:VEVENT\n\
             {lines}\nEND:VEVENT\nEND:VCALENDAR\n</calendar-data>"
        )
    };
    let objects = [
        "DTSTART;TZID=Pacific Standard Time:20260701T090000",
        "DTSTART;TZID=Atlantis:20260701T090000",
        "DTSTART:20261399T990000",
        "DTSTART:20260101T000000Z\nRRULE:FREQ=SECONDLY",
        "DTSTART:20260101T000000Z\nRRULE:FREQ=DAILY;BYHOUR=99",
        "SUMMARY:No start",
    ];
    let body = format!("<multistatus xmlns='DAV:'>{}</multistatus>", objects.map(object).concat());
    let server = Server::start(move |_| Answer::text(207, &body));
    let status = Ran::of(&mut command_at(&server.url, &random(), &["status", "--date=2026-07-01"]));
    let status = status.json();
    assert_eq!(status["unreadableCount"], 4, "{status}");
    assert_eq!(status["events"][0]["unknownTimeZone"], "Atlantis");
    assert_eq!(status["events"][1]["start"], "2026-07-01T18:00:00+02:00");
}

#[test]
fn one_key_adds_one_event() {
    let (server, key) = (Radicale::start(), write_key());
    let add =
        |more: &[&str]| Ran::of(command(&server, &LUNCH).args(more).env("WARDSH_WRITE_KEY", &key));
    assert_eq!(add(&["--check"]).code, 3);
    let created = add(&[]);
    assert_eq!((created.code, &created.json()["status"]), (0, &json!("created")), "{created:?}");
    assert_eq!(add(&["--check"]).ok(), created.out);
    assert_eq!(add(&["--location=Elsewhere"]).ok(), created.out);
    assert!(!server.events()[0].contains("Elsewhere"));
    assert_eq!(day(&server, BERLIN, "2026-07-01"), ["Lunch 12:30:00+02:00 13:30:00+02:00"]);

    Ran::of(&mut command(&server, &LUNCH)).ok();
    assert_eq!(server.events().len(), 2);
}

#[test]
fn text_stays_text() {
    let server = Radicale::start();
    let title = format!("-a; b, c\\ <&> {}\nATTENDEE:mailto:x@example.test", "é".repeat(60));
    let args = ["add", "--title", &title, "--start=2026-07-01", "--end=2026-07-02"];
    Ran::of(command(&server, &args).arg("--description=x\r\nEND:VEVENT")).ok();
    assert_eq!(day(&server, BERLIN, "2026-07-02"), [format!("{title} 2026-07-01 2026-07-02")]);
    assert_eq!(day(&server, BERLIN, "2026-07-03"), [""; 0]);
    let stored = &server.events()[0];
    assert!(stored.contains("DESCRIPTION:x\\nEND:VEVENT") && !stored.contains("\nATTENDEE"));
}

#[test]
fn a_preview_or_a_bad_argument_sends_nothing() {
    let server = Server::start(|_| Answer::Drop);
    let args = ["add", "--preview", "--title=Call", "--start=2026-07-01T09:00-04:00"];
    let preview = Ran::of(command_at(&server.url, "", &args).env_remove("WARDSH_WRITE_KEY")).json();
    assert_eq!(preview["wouldCall"], format!("PUT {}/wardsh-KEY.ics", server.url));
    let (start, end) = ("2026-07-01T15:00:00+02:00", "2026-07-01T16:00:00+02:00");
    let event = json!({ "title": "Call", "start": start, "end": end, "allDay": false });
    assert_eq!(preview["wouldSend"], event);
    assert!(preview["note"].is_string() && preview.get("status").is_none());

    for (more, words) in [
        (&["--start=tomorrow"][..], "YYYY-MM-DD"),
        (&["--start=2026-02-30"], "YYYY-MM-DD"),
        (&["--start=9999-12-31"], "error"),
        (&["--start=2026-03-29T02:30"], "change of the clocks"),
        (&["--start=2026-10-25T02:30"], "change of the clocks"),
        (&["--start=2026-07-01T10:00", "--end=2026-07-01T09:00"], "must follow"),
        (&["--start=2026-07-01T10:00", "--end=2026-07-02"], "two dates or two times"),
    ] {
        assert_error(
            command_at(&server.url, &random(), &["add", "--title=X"]).args(more),
            1,
            words,
        );
    }
    assert_error(command_at(&server.url, &random(), &LUNCH).env("TZ", "Mars/Base"), 1, "TZ");
    assert_error(&mut command_at(&server.url, "", &LUNCH), 1, "CALDAV_PASSWORD is not set");
    assert!(server.requests().is_empty());
}

#[test]
fn a_wrong_password_or_address_is_a_plain_failure() {
    let (server, wrong) = (Radicale::start(), random());
    let missing = server.url.replace("calendar", "missing");
    for args in [&["status"][..], &LUNCH] {
        assert_error(&mut command_at(&server.url, &wrong, args), 1, "is wrong").lacks(&wrong);
        assert_error(&mut command_at(&missing, &server.password, args), 1, "no calendar");
    }
    assert!(server.events().is_empty());
}

#[test]
fn an_unclear_reply_leaves_a_write_unknown() {
    for answer in [Answer::Drop, Answer::text(500, ""), Answer::text(200, "<html>Log in</html>")] {
        let server = Server::start(move |_| answer.clone());
        let command = |args| command_at(&server.url, &random(), args);
        assert_error(&mut command(&LUNCH), 75, "may have happened");
        assert_error(command(&LUNCH).arg("--check"), 1, "");
        assert_error(&mut command(&["status"]), 1, "");
    }
}

#[test]
fn a_certificate_must_be_trusted() {
    let server = Radicale::start_with_tls();
    assert_error(&mut command(&server, &LUNCH), 1, "certificate");
    assert!(server.events().is_empty());
    Ran::of(command(&server, &LUNCH).env("SSL_CERT_FILE", &server.certificate)).ok();
    assert_eq!(server.events().len(), 1);
}

/// `status` for `date`, from a server that answers with `responses` in a 207.
fn status_from(responses: &str, date: &str) -> Ran {
    let body = format!(
        "<multistatus xmlns='DAV:' xmlns:C='urn:ietf:params:xml:ns:caldav'>{responses}</multistatus>"
    );
    let server = Server::start(move |_| Answer::text(207, &body));
    Ran::of(command_at(&server.url, &random(), &["status", "--date", date]).env("TZ", "UTC"))
}

fn response(href: &str, status: u16, data: &str) -> String {
    format!(
        "<response><href>{href}</href><propstat><prop><C:calendar-data>{data}</C:calendar-data>\
         </prop><status>HTTP/1.1 {status} -</status></propstat></response>"
    )
}

fn object(zone: &str, events: &[&str]) -> String {
    let event = |lines: &&str| format!("BEGIN:VEVENT\nUID:a\n{lines}\nEND:VEVENT\n");
    let events: String = events.iter().map(event).collect();
    response("/c/a.ics", 200, &format!("BEGIN:VCALENDAR\n{zone}{events}END:VCALENDAR\n"))
}

/// For each date, the times at which its events start, in UTC.
#[track_caller]
fn assert_starts(object: &str, days: &[(&str, &str)]) {
    for (date, expected) in days {
        let status = status_from(object, date).json();
        let text = status.to_string();
        assert!(!text.contains("unreadable") && !text.contains("unknown"), "{text}");
        let events = status["events"].as_array().unwrap().iter();
        let starts = events.map(|event| event["start"].as_str().unwrap().get(11..16));
        let starts: Vec<_> = starts.map(|time| time.unwrap_or("all day")).collect();
        assert_eq!(starts.join(" "), *expected, "{date}: {object}");
    }
}

#[test]
fn a_failure_inside_the_207_is_not_taken_for_a_free_day() {
    let event = object("", &["DTSTART:20260701T090000Z"]);
    let status = |more: &str| status_from(&format!("{event}{more}"), "2026-07-01");
    let cut = "<response><href>/c/</href><status>HTTP/1.1 507 Too much</status></response>";
    for failed in [cut, &response("/c/b.ics", 507, "")] {
        let ran = status(failed);
        assert!(ran.code == 1 && ran.out.contains("incomplete: 507"), "{ran:?}");
    }
    assert_eq!(status(&response("/c/b.ics", 403, "")).json()["unreadableCount"], 1);
    assert_starts(&format!("{event}{}", response("/c/", 404, "")), &[("2026-07-01", "09:00")]);
}

#[test]
fn a_zone_follows_the_rules_that_come_with_it() {
    let part = |kind: &str, from: &str, to: &str, when: &str| {
        format!("BEGIN:{kind}\nTZOFFSETFROM:{from}\nTZOFFSETTO:{to}\nDTSTART:{when}\nEND:{kind}\n")
    };
    let daily = |name: &str, parts: &str| {
        let zone = format!("BEGIN:VTIMEZONE\nTZID:{name}\n{parts}END:VTIMEZONE\n");
        object(&zone, &[&format!("DTSTART;TZID={name}:20050101T090000\nRRULE:FREQ=DAILY")])
    };
    let yearly =
        |month, day| format!("16010101T020000\nRRULE:FREQ=YEARLY;BYMONTH={month};BYDAY={day}");
    let eastern = part("STANDARD", "-0400", "-0500", &yearly(11, "1SU"))
        + &part("DAYLIGHT", "-0500", "-0400", &yearly(3, "2SU"));
    for name in ["EST", "Customized Time Zone", "Europe/Paris"] {
        let days = [("2026-03-07", "14:00"), ("2026-03-08", "13:00"), ("2026-11-01", "14:00")];
        assert_starts(&daily(name, &eastern), &days);
    }
    let ended = part(
        "DAYLIGHT",
        "+0530",
        "+0630",
        "20200401T020000\nRRULE:FREQ=YEARLY;UNTIL=20210331T203000Z",
    ) + &part("STANDARD", "+0630", "+0530", "20201001T020000\nRDATE:20211001T020000");
    let days = [("2019-07-01", "03:30"), ("2021-07-01", "02:30"), ("2022-07-01", "03:30")];
    assert_starts(&daily("Own", &ended), &days);

    assert_starts(&daily("EST", ""), &[("2026-07-01", "14:00")]);
    let broken = daily("EST", &part("STANDARD", "-0400", "x", "20200101T020000"));
    assert_eq!(status_from(&broken, "2026-07-01").json()["events"][0]["unknownTimeZone"], "EST");
}

#[test]
fn an_exception_need_not_be_written_as_the_start_is() {
    // 21:00 in New York is 01:00 of the next day in UTC.
    let evenings = "DTSTART;TZID=America/New_York:20260629T210000\nRRULE:FREQ=DAILY";
    let without_one = [("2026-07-01", "01:00"), ("2026-07-02", ""), ("2026-07-03", "01:00")];
    for exception in [
        "EXDATE;VALUE=DATE:20260620,20260701",
        "EXDATE:20260701",
        "EXDATE:20260701T210000",
        "EXDATE:20260702T010000Z",
        "EXRULE:FREQ=WEEKLY;BYDAY=WE",
    ] {
        assert_starts(&object("", &[&format!("{evenings}\n{exception}")]), &without_one);
    }
    let moved = "RECURRENCE-ID;VALUE=DATE:20260701\nDTSTART:20260702T120000Z";
    assert_starts(&object("", &[evenings, moved]), &[("2026-07-02", "12:00")]);
    let added = "DTSTART:20260601T090000Z\nRDATE;VALUE=DATE:20260701";
    assert_starts(&object("", &[added]), &[("2026-07-01", "09:00")]);
    let days =
        "DTSTART;VALUE=DATE:20260601\nRRULE:FREQ=DAILY\nEXDATE;TZID=Asia/Tokyo:20260702T000000";
    assert_starts(&object("", &[days]), &[("2026-07-01", "all day"), ("2026-07-02", "")]);

    for unreadable in ["EXDATE:tomorrow", "RRULE:RSCALE=CHINESE;FREQ=YEARLY", "DURATION:long"] {
        let status =
            status_from(&object("", &[&format!("{evenings}\n{unreadable}")]), "2026-07-01");
        assert_eq!(status.json()["unreadableCount"], 1, "{unreadable}");
    }
}

#[test]
fn an_override_for_this_and_future_occurrences_changes_them_all() {
    let series = object(
        "",
        &[
            "DTSTART:20260603T090000Z\nRRULE:FREQ=WEEKLY",
            "RECURRENCE-ID;RANGE=THISANDFUTURE:20260617T090000Z\nDTSTART:20260616T100000Z",
            "RECURRENCE-ID:20260701T090000Z\nDTSTART:20260701T150000Z",
            "RECURRENCE-ID;RANGE=THISANDFUTURE:20260715T090000Z\nSTATUS:CANCELLED",
        ],
    );
    assert_starts(
        &series,
        &[
            ("2026-06-10", "09:00"),
            ("2026-06-16", "10:00"),
            ("2026-06-23", "10:00"),
            ("2026-06-24", ""),
            ("2026-06-30", ""),
            ("2026-07-01", "15:00"),
            ("2026-07-07", "10:00"),
            ("2026-07-21", ""),
        ],
    );
}

#[test]
fn a_put_that_is_answered_200_has_added_the_event() {
    for (body, look) in [("", 404), ("<p>Stored</p>", 200)] {
        let server = Server::start(move |request| match &*request.method {
            "PUT" => Answer::text(200, body),
            _ => Answer::text(look, "BEGIN:VCALENDAR"),
        });
        assert!(Ran::of(&mut command_at(&server.url, &random(), &LUNCH)).ok().contains("created"));
    }
}
