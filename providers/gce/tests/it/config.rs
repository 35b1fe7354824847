//! Flags and `gce.conf`.

use bellows_core::provider::{ErrorKind, ProviderFactory, ProviderSettings};
use bellows_provider_gce::Factory;

use crate::harness::{Harness, build, read};

fn assert_refused(settings: &ProviderSettings, fault: &str) {
    let error = Factory.check(settings).unwrap_err();
    assert!(error.kind == ErrorKind::Config && error.message.contains(fault), "{error}");
}

#[test]
fn check_needs_nothing_that_is_there_only_at_run_time() {
    let settings = ProviderSettings {
        discovery: vec!["mig:namePrefix=workers,min=0,max=9".into()],
        groups: vec![
            "0:1:https://any.invalid/v1/projects/a.com:b/zones/z/instanceGroups/g".parse().unwrap(),
        ],
        env: [("GOOGLE_APPLICATION_CREDENTIALS", "mounted-later.json")].into_iter().collect(),
        ..ProviderSettings::default()
    };
    assert_eq!(Factory.check(&settings), Ok(()));
}

#[test]
fn a_token_url_may_be_plain_http() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(file.path(), "[global]\ntoken-url = http://tokens.invalid/issue").unwrap();
    let cloud_config = Some(file.path().into());
    assert_eq!(Factory.check(&ProviderSettings { cloud_config, ..Default::default() }), Ok(()));
}

#[test]
fn bad_groups_name_their_fault() {
    for (name, fault) in [
        ("workers", "write it like https://"),
        ("https://h/projects/p/zones/z/instanceGroupManagers/g", "instanceGroups/NAME"),
        ("https://h/projects/p/zones/z/instanceGroups/g?x=1", "instanceGroups/NAME"),
        ("https://h/projects/p/regions/r/instanceGroups/g", "regional groups are not supported"),
    ] {
        let groups = vec![format!("0:1:{name}").parse().unwrap()];
        assert_refused(&ProviderSettings { groups, ..Default::default() }, fault);
    }
    for (spec, fault) in [
        ("label:a=b", "must start with mig:"),
        ("mig:max=3", "needs a namePrefix"),
        ("mig:namePrefix=a", "max must be at least 1"),
        ("mig:namePrefix=a,min=4,max=3", "at least min"),
        ("mig:namePrefix=a,max=lots", "whole number"),
        ("mig:namePrefix=[,max=1", "regular expression"),
        ("mig:prefix=a,max=1", "not a key"),
    ] {
        assert_refused(
            &ProviderSettings { discovery: vec![spec.into()], ..Default::default() },
            fault,
        );
    }
}

#[test]
fn bad_flags_and_files_name_their_fault() {
    let flags = [("gce-mig-instances-min-refresh-wait-time".to_owned(), "soon".to_owned())].into();
    assert_refused(&ProviderSettings { flags, ..Default::default() }, "min-refresh-wait-time");

    let file = tempfile::NamedTempFile::new().unwrap();
    let settings =
        ProviderSettings { cloud_config: Some(file.path().into()), ..Default::default() };
    for (text, fault) in [
        ("project-id = shop", ":1: project-id: must stand in a section, such as [global]"),
        ("[globl]\nproject-id = shop", ":1: [globl]: has project-id"),
        ("[global", ":1: is not INI"),
        ("[global]\ntoken-body hush\nlocal-zone = z", ":2: is not INI"),
        ("[global]\nproject-id = a/b", ":2: project-id: must be"),
        ("[global]\nproject-id = Shop", ":2: project-id: must be lower-case"),
        ("[global]\n\nlocal-zone = us-east1-b.", ":3: local-zone: must be"),
        ("[global]\nproject-id = \"a\ntoken-body = hush\"", ":2: project-id: has an open quote"),
        ("[global]\ntoken-url = ftp://me:hush@t.invalid", ":2: token-url: must be an https or"),
        ("[global]\napi-endpoint = http://me:hush@t.invalid", ":2: api-endpoint: must be an https"),
    ] {
        // As PowerShell saves it.
        let windows = format!("\u{feff}{text}").replace('\n', "\r\n");
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), utf16.as_slice()] {
            std::fs::write(file.path(), bytes).unwrap();
            assert_refused(&settings, &format!("{}{fault}", file.path().display()));
            assert!(!format!("{:?}", Factory.check(&settings)).contains("hush"), "{text}");
        }
    }
}

#[tokio::test]
async fn comments_switches_and_quotes_hide_no_key() {
    let gce = Harness::start(1).await;
    let mut settings = gce.settings();
    (settings.groups, settings.discovery) = (Vec::new(), vec!["mig:namePrefix=p,max=1".into()]);
    gce.config(&format!(
        r##"  # An indented comment
        project-id = "shop" ; checked
        multizone
        local-zone = us-\
east1-b # checked
        [Global] ; again
        token-url = {}/trade
        token-body = "{{\"a\":\"#;\"}}" # "checked""##,
        gce.url()
    ));
    assert_eq!(read(&build(&settings).await).await.unwrap().target_size, 1);
    assert_eq!(gce.requests("POST", "/trade")[0].body, r##"{"a":"#;"}"##);
    assert!(
        gce.requests("GET", "/project-id").is_empty() && gce.requests("GET", "/zone").is_empty()
    );
}
