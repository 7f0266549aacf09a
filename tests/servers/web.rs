//! Runs `web.py` or `mirror.py` for one test.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Child, Stdio};

use serde_json::Value;

use crate::rig::*;

const WEB: &str = include_str!("web.py");

pub struct Web {
    process: Child,
    log: PathBuf,
    pub port: u16,
}

impl Web {
    pub fn plain(rig: &Rig) -> Self {
        Self::start(rig, WEB, &[])
    }

    /// Its authority is `BASE/ca.pem`.
    pub fn secure(rig: &Rig) -> Self {
        Self::start_secure(rig, WEB)
    }

    /// Has packages. Its authority is the same.
    pub fn mirror(rig: &Rig) -> Self {
        Self::start_secure(rig, include_str!("mirror.py"))
    }

    fn start_secure(rig: &Rig, script: &str) -> Self {
        if !rig.base.join("ca.pem").exists() {
            rig.outside(&format!("cd ..\n{}", include_str!("certificates.sh"))).ok();
        }
        Self::start(rig, script, &["../web.pem", "../web.key"])
    }

    /// With a certificate for `name` that ends in `last_year`, marked as an authority's as those of
    /// `openssl req -x509` are. It is `BASE/own.pem`.
    pub fn self_signed(rig: &Rig, name: &str, last_year: i32) -> Self {
        let key = rcgen::KeyPair::generate().unwrap();
        let mut params = rcgen::CertificateParams::new([name.to_owned()]).unwrap();
        params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        params.not_after = rcgen::date_time_ymd(last_year, 1, 1);
        rig.write("../own.pem", params.self_signed(&key).unwrap().pem());
        rig.write("../own.key", key.serialize_pem());
        Self::start(rig, WEB, &["../own.pem", "../own.key"])
    }

    fn start(rig: &Rig, script: &str, tls: &[&str]) -> Self {
        let log = rig.write(&format!("../{}.log", random()), "");
        let mut process = rig
            .program("python3")
            .args(["-c", script])
            .arg(&log)
            .args(tls)
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let mut port = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut port).unwrap();
        Self { process, log, port: port.trim().parse().unwrap() }
    }

    pub fn host(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn requests(&self) -> Vec<Value> {
        std::fs::read_to_string(&self.log)
            .unwrap()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

impl Drop for Web {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
