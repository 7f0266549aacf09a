//! The real aws and boto3 sign with placeholders, and a server that checks signatures accepts them.

use crate::rig::*;
use crate::servers::moto::Moto;

/// The shell's `boto.py` has a client for each service, and runs its argument.
const BOTO: &str = "import boto3, botocore.config, sys, urllib.request
once = botocore.config.Config(retries={'total_max_attempts': 1})
s3, sqs, sts, iam = (boto3.client(name, config=once) for name in ['s3', 'sqs', 'sts', 'iam'])
exec(sys.argv[1])";

/// `declared` is the rest of the registry, in which `HOST` stands for the server.
fn declare(rig: &Rig, moto: &Moto, declared: &str) {
    let variables = "AWS_DEFAULT_REGION = 'us-east-1', AWS_ENDPOINT_URL = 'http://HOST', AWS_EC2_METADATA_DISABLED = 'true', PY";
    let shell = shell_with_clients().replacen("PY", variables, 1);
    let registry = format!("{shell}[credentials.keys]\nfile = '~/keys'\n{declared}");
    rig.registry(&registry.replace("HOST", &moto.host));
    rig.write("../home/keys", moto.keys[0].to_string());
    rig.write("boto.py", BOTO);
}

#[test]
fn the_aws_preset_reads_writes_and_mints_nothing() {
    let rig = Rig::new();
    let moto = Moto::start(&rig);
    let tool = "[tools.aws]\npreset = 'aws'\ncredential = 'keys'\nprogram = '/usr/bin/aws'\nnetwork = ['HOST']\n\
        env = { AWS_DEFAULT_REGION = 'us-east-1' }\nargs = ['--endpoint-url', 'http://HOST']\n";
    declare(&rig, &moto, tool);
    rig.sh("aws sts get-caller-identity").shows("123456789012").ok();

    // Over 8 MiB, aws uploads in parts.
    rig.outside("head -c 9000000 /dev/urandom > 'a b+c'; echo small > small").ok();
    let dry_run = rig.sh("aws s3 cp small s3://store/small").json();
    assert_eq!(dry_run["request"]["method"], "PUT", "{dry_run}");
    assert_eq!(rig.sh("aws s3 ls s3://store").ok(), "");
    rig.sh(
        "aws s3 cp --quiet 'a b+c' s3://store/ --confirm && aws s3 cp 's3://store/a b+c' back && cmp back a?b+c",
    )
    .ok();
    let same = "import boto3; print(boto3.client('s3').get_object(Bucket='store', Key='a b+c')['Body'].read() == open('a b+c', 'rb').read())";
    assert_eq!(moto.python(&rig, same), "True\n");

    // The same request in other words, and with a session token.
    rig.write("../home/keys", moto.keys[1].to_string());
    let send = format!("aws sqs send-message --queue-url http://{}/123456789012/jobs", moto.host);
    rig.sh(&format!("{send} --message-body hi --confirm")).shows("MessageId").ok();
    let again = rig.sh(&format!("{send} --message-body=hi --output text --confirm"));
    assert_eq!(again.json()["status"], "skipped-duplicate");
    let count = "import boto3; print(len(boto3.client('sqs').receive_message(QueueUrl='jobs', MaxNumberOfMessages=9)['Messages']))";
    assert_eq!(moto.python(&rig, count), "1\n");

    for way in [
        "configure export-credentials",
        "s3 ls --endp=http://other.localhost",
        "ecr get-login-password",
    ] {
        rig.sh(&format!("aws {way}")).says(126, "refused");
    }
    // With no rule on arguments, the wire still holds.
    declare(&rig, &moto, &format!("{tool}reads = '*'\nwrites = []\ndeny = []"));
    rig.sh("aws sts get-session-token")
        .fails()
        .shows("GetSessionToken would hand out a credential");
    rig.sh("aws sqs delete-queue --queue-url jobs").fails().shows("may not send DeleteQueue");
    let secret = moto.keys[0]["SecretAccessKey"].as_str().unwrap();
    rig.sh("aws configure export-credentials | rev").shows("yeKsseccAterceS").lacks(secret);

    // The control: the server does check.
    rig.write("../home/keys", moto.keys[0].to_string().replace(secret, &random()));
    rig.sh("aws sts get-caller-identity").fails().shows("SignatureDoesNotMatch");
}

#[test]
fn boto3_uses_a_service() {
    let rig = Rig::new();
    let moto = Moto::start(&rig);
    let service = "[services.aws]\ncredential = 'keys'\nnetwork = ['HOST']\n";
    let boto = |code: &str| rig.sh(&format!("$PY boto.py \"{code}\""));
    let put = "s3.put_object(Bucket='store', Key='é/k', Body=b'text')";
    declare(&rig, &moto, service);
    boto("print(sqs.list_queues(), s3.list_objects_v2(Bucket='store', Prefix='a b'))")
        .shows("/jobs")
        .ok();
    boto(put).fails().shows("the service `aws` passes only reads");
    boto("sqs.purge_queue(QueueUrl='jobs')").fails().shows("may not send PurgeQueue");

    declare(&rig, &moto, &format!("{service}effect = 'write'"));
    rig.write("../home/keys", moto.keys[1].to_string());
    let get = "print(s3.get_object(Bucket='store', Key='é/k')['Body'].read())";
    assert_eq!(boto(&format!("{put}; {get}")).ok(), "b'text'\n");
    boto("iam.create_access_key(UserName='agent')").fails().shows("would hand out a credential");
    boto("boto3.client('ssm').get_parameter(Name='a', WithDecryption=True)")
        .fails()
        .shows("a stored secret");
    boto("urllib.request.urlopen(s3.generate_presigned_url('list_objects', {'Bucket': 'store'}))")
        .fails()
        .shows("cannot sign a presigned URL again");
    let variables =
        rig.sh("echo $AWS_ACCESS_KEY_ID $AWS_SECRET_ACCESS_KEY $AWS_SESSION_TOKEN | rev").ok();
    assert_eq!(variables.split_whitespace().count(), 3);
    for name in ["AccessKeyId", "SecretAccessKey", "SessionToken"] {
        assert!(!variables.contains(&reversed(moto.keys[1][name].as_str().unwrap())));
    }
}
