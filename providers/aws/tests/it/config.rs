//! Settings, good and bad.

use std::sync::Arc;

use bellows_core::provider::{ErrorKind, ProviderError, ProviderFactory, ProviderSettings};
use bellows_provider_aws::Factory;
use rustls::pki_types::PrivateKeyDer;
use tokio::net::{TcpListener, TcpStream};

use crate::fake::{DESCRIBE, Fake};
use crate::support::{ENVIRONMENT, REGION, build, names, read, settings, with_queue};

const OVERRIDE: &str = "[ServiceOverride \"1\"]\nService = ec2\nRegion = a\nSigningRegion = a\n";

#[track_caller]
fn assert_says(result: Result<(), ProviderError>, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind == ErrorKind::Config && error.message.contains(words), "{error}");
}

#[test]
fn a_check_needs_no_environment() {
    let discovery = "asg:tag=k8s.io/cluster-autoscaler/enabled,k8s.io/cluster-autoscaler/shop";
    Factory.check(&ProviderSettings { env: <_>::default(), ..settings(&[discovery]) }).unwrap();
}

#[test]
fn bad_selections_are_explained() {
    for spec in ["asg", "mig:tag=a", "asg:name=a", "asg:tag=", "asg:tag=a,,b"] {
        assert_says(Factory.check(&settings(&[spec])), "asg:tag=KEY,KEY=VALUE");
    }
}

#[tokio::test]
async fn a_repeated_selection_is_settled_as_in_cluster_autoscaler() {
    let (fake, _) = Fake::with_web(0).await;
    for value in ["1", "2"] {
        fake.account().create(&format!("g{value}"), 0, 0, 9).tag("a", value);
    }
    assert_eq!(names(&fake.connect(&["asg:tag=a=1", "asg:tag=a=2"]).await).await, ["g2"]);
    assert_eq!(names(&fake.connect(&["asg:tag=a=1,a"]).await).await, ["g1", "g2"]);
    assert_eq!(read(&fake.connect(&["0:1:web", "0:2:web"]).await, "web").await.max_size, 1);
}

#[tokio::test]
async fn zero_attempts_is_the_default() {
    let (fake, _) = Fake::with_web(0).await;
    let env = ENVIRONMENT.into_iter().chain([("AWS_MAX_ATTEMPTS", "0")]).collect();
    let provider = build(&fake.url, ProviderSettings { env, ..settings(&["0:1:web"]) }).await;
    fake.fail_next(DESCRIBE, 503, "ServiceUnavailable");
    assert_eq!(names(&provider).await, ["web"]);
}

#[test]
fn a_bad_queue_is_explained() {
    assert_says(Factory.check(&with_queue("arn:aws:sqs:us-east-1:1:a", &[])), "name or its URL");
    assert_says(Factory.check(&with_queue("notices.fifo", &[])), "standard queue");
}

/// An HTTPS front for the fake, and its certificate.
async fn behind_tls(fake: &Fake) -> (String, String) {
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::Pkcs8(identity.signing_key.serialize_der().into());
    #[expect(deprecated, reason = "ring is the one TLS backend of this workspace")]
    let ring = Arc::new(rustls::crypto::ring::default_provider());
    let config = rustls::ServerConfig::builder_with_provider(ring);
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let config = config.with_single_cert(vec![identity.cert.der().clone()], key).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let plain = fake.url.replace("http://", "");
    tokio::spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let Ok(mut outer) = acceptor.accept(stream).await else { continue };
            let mut inner = TcpStream::connect(&plain).await.unwrap();
            tokio::spawn(
                async move { tokio::io::copy_bidirectional(&mut outer, &mut inner).await },
            );
        }
    });
    (url, identity.cert.pem())
}

#[tokio::test]
async fn the_ca_bundle_is_trusted() {
    let (fake, _) = Fake::with_web(0).await;
    let (url, certificate) = behind_tls(&fake).await;
    build(&url, settings(&["0:1:web"])).await.cloud.groups().await.unwrap_err();

    let file = tempfile::NamedTempFile::new().unwrap();
    let bundle = ("AWS_CA_BUNDLE", file.path().to_str().unwrap());
    let env = ENVIRONMENT.into_iter().chain([bundle]).collect();
    let settings = ProviderSettings { env, ..settings(&["0:1:web"]) };
    let broken = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n";
    std::fs::write(&file, broken).unwrap();
    assert_says(Factory.check(&settings), "holds no PEM certificate");
    std::fs::write(&file, format!("{broken}# ours\n{certificate}")).unwrap();
    assert_eq!(names(&build(&url, settings).await).await, ["web"]);
}

#[tokio::test]
async fn the_selected_profiles_ca_bundle_is_trusted_unless_the_variable_names_another() {
    let (fake, _) = Fake::with_web(0).await;
    let ((url, ours), (_, other)) = (behind_tls(&fake).await, behind_tls(&fake).await);
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| {
        std::fs::write(folder.path().join(name), text).unwrap();
        folder.path().join(name).to_str().unwrap().to_owned()
    };
    let (ours, other) = (write("ours.pem", &ours), write("other.pem", &other));
    let profiles = format!(
        "[default]\nca_bundle = {other}\n[profile shop]\nca_bundle = {ours}\n\
         [profile broken]\nca_bundle = absent.pem\n"
    );
    let file = write("config", &profiles);
    let with = |more: &[(&str, &str)]| {
        let env = [&ENVIRONMENT[..], &[("AWS_CONFIG_FILE", file.as_str())], more].concat();
        ProviderSettings { env: env.into_iter().collect(), ..settings(&["0:1:web"]) }
    };
    for (settings, is_trusted) in [
        (with(&[]), false),
        (with(&[("AWS_PROFILE", "shop")]), true),
        (with(&[("AWS_DEFAULT_PROFILE", "shop")]), true),
        (with(&[("AWS_PROFILE", "shop"), ("AWS_CA_BUNDLE", other.as_str())]), false),
    ] {
        let env = settings.env.clone();
        assert_eq!(build(&url, settings).await.cloud.groups().await.is_ok(), is_trusted, "{env:?}");
    }
    let broken = Factory.build(&with(&[("AWS_PROFILE", "broken")])).await;
    assert_says(broken.map(drop), "ca_bundle in the AWS profile is absent.pem");
}

#[test]
fn a_bad_environment_is_explained() {
    for (name, value) in [
        ("AWS_MAX_ATTEMPTS", "-1"),
        ("AWS_CA_BUNDLE", "absent.pem"),
        ("AWS_REGION", "us_east_1"),
        ("AWS_DEFAULT_REGION", "us east"),
        ("HTTPS_PROXY", "http://me:hush@ /"),
    ] {
        let env = [(name, value)].into_iter().collect();
        let result = Factory.check(&ProviderSettings { env, ..settings(&[]) });
        assert!(!format!("{result:?}").contains("hush"));
        assert_says(result, name);
    }
}

#[test]
fn a_bad_file_is_explained() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("aws.conf");
    let settings = ProviderSettings { cloud_config: Some(path.clone()), ..settings(&[]) };
    assert_says(Factory.check(&settings), "aws.conf");
    for (text, words) in [
        ("[Global".to_owned(), "aws.conf:1: is not INI"),
        ("{\n\"Service\": \"ec2\"\n}".to_owned(), "aws.conf:1: is not INI"),
        (OVERRIDE.to_owned(), "aws.conf:1: [ServiceOverride \"1\"]: needs a URL"),
        (format!("{OVERRIDE}URL = me:hush@localhost"), "aws.conf:5: URL: must be a URL"),
        (format!("{OVERRIDE}URL = \"https://me:hush@a"), "aws.conf:5: URL: has an open quote"),
        (
            format!("{OVERRIDE}URL = https://a\nSigningRegion = a_1"),
            "aws.conf:6: SigningRegion: must be letters",
        ),
        (format!("{OVERRIDE}Service = ｅｃ２"), "aws.conf:5: Service: must be a name"),
        (
            format!("{OVERRIDE}URL = https://a\n").repeat(2),
            ":6: [ServiceOverride \"1\"]: repeats ec2",
        ),
    ] {
        // As PowerShell saves it.
        let windows = format!("\u{feff}{text}").replace('\n', "\r\n");
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), utf16.as_slice()] {
            std::fs::write(&path, bytes).unwrap();
            assert_says(Factory.check(&settings), words);
            assert!(!format!("{:?}", Factory.check(&settings)).contains("hush"), "{text}");
        }
    }
}

#[tokio::test]
async fn an_override_applies_in_its_region_and_signs_for_another() {
    let (fake, _) = Fake::with_web(0).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    let section = |region: &str, signing: &str| {
        format!(
            "[ServiceOverride \"{region}\"] ; one\n  # two\n  service = AutoScaling ; three\n  \
             region = {region}\n  url = \"{}\" # four\n  signingregion = {signing}\n",
            fake.url
        )
    };
    let unused = "[ServiceOverride \"s3\"]\nService = s3\nURL = s3.internal:9000\n".to_owned();
    let sections =
        [section("eu-west-1", "wrong"), unused, section(&REGION.to_uppercase(), "RegionOne")];
    std::fs::write(&file, format!("[Global]\nDisableSecurityGroupIngress\n{}", sections.concat()))
        .unwrap();
    let settings =
        ProviderSettings { cloud_config: Some(file.path().into()), ..settings(&["0:1:web"]) };
    assert_eq!(names(&Factory.build(&settings).await.unwrap()).await, ["web"]);
    let signature = format!("{:?}", fake.calls(DESCRIBE)[0].headers["authorization"]);
    assert!(signature.contains("/RegionOne/autoscaling/"), "{signature}");
}
