//! Runs `aws.py`, a stand-in for AWS that checks each signature.

use std::io::{BufRead, BufReader};
use std::process::{Child, Stdio};

use serde_json::{Value, json};

use crate::rig::*;

const SET_UP: &str = "import boto3
boto3.client('s3').create_bucket(Bucket='store')
boto3.client('sqs').create_queue(QueueName='jobs')";

pub struct Moto {
    process: Child,
    pub host: String,
    /// As a `credential_process` prints them: a user's, and a role's with a session token.
    pub keys: [Value; 2],
}

impl Moto {
    /// With the bucket `store` and the queue `jobs`.
    pub fn start(rig: &Rig) -> Self {
        let keys = [
            json!({ "AccessKeyId": random(), "SecretAccessKey": random() }),
            json!({ "AccessKeyId": random(), "SecretAccessKey": random(), "SessionToken": random() + "/+=" }),
        ];
        let mut command = rig.program(python_and_node_modules().0);
        command.args(["-c", include_str!("aws.py"), &json!(keys).to_string()]);
        let mut process = command.stderr(Stdio::null()).spawn().unwrap();
        let mut port = String::new();
        BufReader::new(process.stdout.as_mut().unwrap()).read_line(&mut port).unwrap();
        let moto = Self { process, host: format!("127.0.0.1:{}", port.trim()), keys };
        moto.python(rig, SET_UP);
        moto
    }

    /// Runs a script outside any sandbox, with the user's keys.
    pub fn python(&self, rig: &Rig, script: &str) -> String {
        let mut command = rig.program(python_and_node_modules().0);
        command.envs([
            ("AWS_ENDPOINT_URL", &*format!("http://{}", self.host)),
            ("AWS_DEFAULT_REGION", "us-east-1"),
            ("AWS_ACCESS_KEY_ID", self.keys[0]["AccessKeyId"].as_str().unwrap()),
            ("AWS_SECRET_ACCESS_KEY", self.keys[0]["SecretAccessKey"].as_str().unwrap()),
        ]);
        Ran::of(command.args(["-c", script])).ok()
    }
}

impl Drop for Moto {
    fn drop(&mut self) {
        self.process.kill().unwrap();
        self.process.wait().unwrap();
    }
}
