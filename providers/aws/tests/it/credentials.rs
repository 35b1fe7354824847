//! Credentials are renewed, and never logged.
//!
//! The SDK's chain reads the process's environment, so each test runs again in a process of its own.

use std::path::Path;
use std::process::Command;
use std::time::Duration;

use bellows_core::provider::{ProviderFactory, ProviderSettings};
use bellows_provider_aws::Factory;
use bellows_testkit::Process;
use jiff::Timestamp;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::fake::{Call, DESCRIBE, Fake, error};
use crate::support::{REGION, settings};

/// Every secret holds this.
const SECRET: &str = "hush";
/// Set in the second process: the file with the token that proves who we are.
const TOKEN_FILE: &str = "BELLOWS_TEST_TOKEN_FILE";
const METADATA_TOKEN: &str = "/latest/api/token";
const ROLES: &str = "/latest/meta-data/iam/security-credentials/";
const ASSUME_ROLE: &str = "AssumeRoleWithWebIdentity";
const PROFILE_KEYS: &str = "aws_access_key_id = ASIATEST\naws_secret_access_key = hush-key\n\
                            aws_session_token = hush-of-the-profile";

/// Reads until a call fails, with everything logged, while the token file is rotated.
async fn read_with_rotating_tokens(token_file: &str) {
    tracing_subscriber::fmt().with_max_level(tracing::Level::TRACE).init();
    let settings = ProviderSettings { env: std::env::vars().collect(), ..settings(&["0:9:web"]) };
    let provider = Factory.build(&settings).await.unwrap();
    for round in 0.. {
        std::fs::write(token_file, format!("{SECRET}-token-{round}")).unwrap();
        // The SDK gives instance metadata only a second, which a busy machine may exceed.
        if let Err(error) = provider.cloud.groups().await
            && !["timeout", "timed out"].iter().any(|it| error.message.contains(it))
        {
            return tracing::error!("{error} {error:?}");
        }
        tokio::time::sleep(Duration::from_millis(200)).await;
    }
}

fn spawn(test: &str, fake: &Fake, folder: &Path, env: &[(&str, &str)]) -> Process {
    let token_file = folder.join("token");
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", &format!("credentials::{test}"), "--nocapture"]);
    command.env_clear().env("HOME", folder).env("AWS_EC2_METADATA_DISABLED", "true");
    command
        .env("AWS_REGION", REGION)
        .env("AWS_ENDPOINT_URL", &fake.url)
        .env(TOKEN_FILE, &token_file);
    for (name, value) in env {
        command.env(name, value.replace("{token}", token_file.to_str().unwrap()));
    }
    Process::spawn(&mut command, &folder.join("log")).unwrap()
}

/// Runs the named test again, until it has signed with the given number of different keys.
async fn run_apart(test: &str, fake: &Fake, keys: usize, env: &[(&str, &str)]) {
    fake.account().create("web", 0, 0, 9).desired = 1;
    let folder = tempfile::tempdir().unwrap();
    let mut process = spawn(test, fake, folder.path(), env);
    bellows_testkit::wait_until("new keys", async || {
        process.ensure_running()?;
        let mut used: Vec<_> = fake.calls(DESCRIBE).iter().map(session_token).collect();
        used.dedup();
        Ok(used.len() >= keys)
    })
    .await
    .unwrap();

    fake.on_every(DESCRIBE, |call| {
        let quote = format!("The Canonical String should have been {}", session_token(call));
        error(403, "SignatureDoesNotMatch", &format!("Check your key.\n\n{quote}"))
    });
    assert!(process.wait().await.unwrap().success(), "{}", process.log());
    let log = process.log();
    assert!(log.contains("calling AWS") && log.contains("Check your key"), "{log}");
    assert!(!log.contains(SECRET), "{log}");
}

fn session_token(call: &Call) -> String {
    call.headers["x-amz-security-token"].to_str().unwrap().to_owned()
}

/// An id, a key, a session token and an expiry, which is so near that they need renewal at once.
fn issue(proof: &str) -> [String; 4] {
    let expiry = Timestamp::now() + Duration::from_secs(2);
    ["ASIATEST".into(), format!("{SECRET}-key"), format!("for-{proof}"), format!("{expiry:.0}")]
}

#[tokio::test]
async fn static_keys() {
    if let Ok(file) = std::env::var(TOKEN_FILE) {
        return read_with_rotating_tokens(&file).await;
    }
    let [id, key, token, _] = issue(SECRET);
    let env = [
        ("AWS_ACCESS_KEY_ID", &*id),
        ("AWS_SECRET_ACCESS_KEY", &key),
        ("AWS_SESSION_TOKEN", &token),
    ];
    run_apart("static_keys", &Fake::start().await, 1, &env).await;
}

#[tokio::test]
async fn static_keys_by_their_older_names() {
    if let Ok(file) = std::env::var(TOKEN_FILE) {
        return read_with_rotating_tokens(&file).await;
    }
    let [id, key, token, _] = issue(SECRET);
    let env = [("AWS_ACCESS_KEY", &*id), ("AWS_SECRET_KEY", &key), ("AWS_SESSION_TOKEN", &token)];
    run_apart("static_keys_by_their_older_names", &Fake::start().await, 1, &env).await;
}

#[tokio::test]
async fn having_none_names_the_fix() {
    if let Ok(file) = std::env::var(TOKEN_FILE) {
        return read_with_rotating_tokens(&file).await;
    }
    let (fake, folder) = (Fake::start().await, tempfile::tempdir().unwrap());
    let mut process = spawn("having_none_names_the_fix", &fake, folder.path(), &[]);
    assert!(process.wait().await.unwrap().success(), "{}", process.log());
    assert!(process.log().contains("HttpPutResponseHopLimit"), "{}", process.log());
}

#[tokio::test]
async fn web_identity() {
    if let Ok(file) = std::env::var(TOKEN_FILE) {
        return read_with_rotating_tokens(&file).await;
    }
    let fake = Fake::start().await;
    run_apart("web_identity", &fake, 2, &serve_web_identity(&fake)).await;
}

#[tokio::test]
async fn web_identity_comes_before_a_profile() {
    if let Ok(file) = std::env::var(TOKEN_FILE) {
        return read_with_rotating_tokens(&file).await;
    }
    let (fake, file) = (Fake::start().await, profile(PROFILE_KEYS));
    let env = [&serve_web_identity(&fake)[..], &[naming(&file)]].concat();
    run_apart("web_identity_comes_before_a_profile", &fake, 1, &env).await;
    assert!(fake.calls(DESCRIBE).iter().all(|call| session_token(call).starts_with("for-")));
}

#[tokio::test]
async fn a_profile_gives_keys() {
    if let Ok(file) = std::env::var(TOKEN_FILE) {
        return read_with_rotating_tokens(&file).await;
    }
    let (fake, file) = (Fake::start().await, profile(PROFILE_KEYS));
    run_apart("a_profile_gives_keys", &fake, 1, &[naming(&file)]).await;
    assert_eq!(session_token(&fake.calls(DESCRIBE)[0]), "hush-of-the-profile");
}

#[tokio::test]
async fn a_profile_with_sso_names_the_fix() {
    if let Ok(file) = std::env::var(TOKEN_FILE) {
        return read_with_rotating_tokens(&file).await;
    }
    let (fake, folder) = (Fake::start().await, tempfile::tempdir().unwrap());
    let file = profile(&format!(
        "sso_start_url = {}\nsso_region = {REGION}\nsso_account_id = 123456789012\n\
         sso_role_name = admin",
        fake.url
    ));
    let test = "a_profile_with_sso_names_the_fix";
    let mut process = spawn(test, &fake, folder.path(), &[naming(&file)]);
    assert!(process.wait().await.unwrap().success(), "{}", process.log());
    assert!(process.log().contains("aws configure export-credentials"), "{}", process.log());
}

/// A shared config file whose default profile has these lines.
fn profile(lines: &str) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    std::fs::write(&file, format!("[default]\n{lines}\n")).unwrap();
    file
}

fn naming(file: &NamedTempFile) -> (&str, &str) {
    ("AWS_CONFIG_FILE", file.path().to_str().unwrap())
}

/// Has the fake serve STS too, and gives the variables that IRSA sets.
fn serve_web_identity(fake: &Fake) -> [(&str, &str); 2] {
    fake.on_every(ASSUME_ROLE, |call| {
        let [id, key, token, expiry] = issue(&call.fields["WebIdentityToken"]);
        let body = format!(
            "<{ASSUME_ROLE}Response><{ASSUME_ROLE}Result><Credentials>\
             <AccessKeyId>{id}</AccessKeyId><SecretAccessKey>{key}</SecretAccessKey>\
             <SessionToken>{token}</SessionToken><Expiration>{expiry}</Expiration>\
             </Credentials></{ASSUME_ROLE}Result></{ASSUME_ROLE}Response>"
        );
        (200, body)
    });
    [
        ("AWS_ROLE_ARN", "arn:aws:iam::123456789012:role/bellows"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "{token}"),
    ]
}

#[tokio::test]
async fn pod_identity() {
    if let Ok(file) = std::env::var(TOKEN_FILE) {
        return read_with_rotating_tokens(&file).await;
    }
    let fake = Fake::start().await;
    fake.on_every("/credentials", |call| {
        let [id, key, token, expiry] = issue(call.headers["authorization"].to_str().unwrap());
        let body =
            json!({"AccessKeyId": id, "SecretAccessKey": key, "Token": token, "Expiration": expiry});
        (200, body.to_string())
    });
    let env = [
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", &*format!("{}/credentials", fake.url)),
        ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", "{token}"),
    ];
    run_apart("pod_identity", &fake, 2, &env).await;
}

/// Has the fake serve instance metadata too, and gives the variables that send the SDK there.
fn serve_metadata(fake: &Fake) -> [(&str, &str); 2] {
    fake.on_every(ROLES, |_| (200, "node".to_owned()));
    fake.on_every(&format!("{ROLES}node"), |_| {
        let [id, key, token, expiry] = issue(SECRET);
        let body = json!({
            "Code": "Success", "AccessKeyId": id, "SecretAccessKey": key, "Token": token,
            "Expiration": expiry,
        });
        (200, body.to_string())
    });
    [("AWS_EC2_METADATA_SERVICE_ENDPOINT", &fake.url), ("AWS_EC2_METADATA_DISABLED", "false")]
}

fn metadata_tokens(fake: &Fake) -> Vec<Option<String>> {
    let token = |call: &Call| {
        Some(call.headers.get("x-aws-ec2-metadata-token")?.to_str().unwrap().to_owned())
    };
    fake.calls(ROLES).iter().map(token).collect()
}

#[tokio::test]
async fn instance_metadata_is_asked_with_a_token_if_it_gives_one() {
    if let Ok(file) = std::env::var(TOKEN_FILE) {
        return read_with_rotating_tokens(&file).await;
    }
    let fake = Fake::start().await;
    fake.on_every(METADATA_TOKEN, |_| (200, format!("{SECRET}-session")));
    let test = "instance_metadata_is_asked_with_a_token_if_it_gives_one";
    run_apart(test, &fake, 1, &serve_metadata(&fake)).await;
    assert!(metadata_tokens(&fake).contains(&Some(format!("{SECRET}-session"))));
}

#[tokio::test]
async fn imdsv1_serves_where_no_token_comes() {
    if let Ok(file) = std::env::var(TOKEN_FILE) {
        return read_with_rotating_tokens(&file).await;
    }
    // With a hop limit of 1 the answer is lost. A proxy refuses instead.
    for reply in [None, Some((403, String::new())), Some((405, String::new()))] {
        let fake = Fake::start().await;
        fake.on_every_or_never(METADATA_TOKEN, move |_| reply.clone());
        run_apart("imdsv1_serves_where_no_token_comes", &fake, 1, &serve_metadata(&fake)).await;
        assert!(metadata_tokens(&fake).iter().all(Option::is_none));
    }
}

#[tokio::test]
async fn imdsv1_can_be_forbidden() {
    if let Ok(file) = std::env::var(TOKEN_FILE) {
        return read_with_rotating_tokens(&file).await;
    }
    let file = profile("ec2_metadata_v1_disabled = true");
    for setting in [("AWS_EC2_METADATA_V1_DISABLED", "true"), naming(&file)] {
        let (fake, folder) = (Fake::start().await, tempfile::tempdir().unwrap());
        fake.on_every(METADATA_TOKEN, |_| (403, String::new()));
        let env = [&serve_metadata(&fake)[..], &[setting]].concat();
        let mut process = spawn("imdsv1_can_be_forbidden", &fake, folder.path(), &env);
        assert!(process.wait().await.unwrap().success(), "{}", process.log());
        assert!(!fake.calls(METADATA_TOKEN).is_empty() && fake.calls(ROLES).is_empty());
    }
}
