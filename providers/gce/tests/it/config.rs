//! Flags and `gce.conf`.

use bellows_core::provider::{ErrorKind, ProviderFactory, ProviderSettings};
use bellows_provider_gce::Factory;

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
    let flags = [("gce-concurrent-refreshes".to_owned(), "0".to_owned())].into();
    assert_refused(&ProviderSettings { flags, ..Default::default() }, "at least 1");

    let file = tempfile::NamedTempFile::new().unwrap();
    let settings =
        ProviderSettings { cloud_config: Some(file.path().into()), ..Default::default() };
    for (text, fault) in [
        ("project-id = shop", "[global]"),
        ("[global", "--cloud-config"),
        ("[global]\nproject-id = a/b", "project-id"),
        ("[global]\ntoken-url = http://tokens.invalid", "token-url must be an https URL"),
    ] {
        // As PowerShell saves it.
        let windows = format!("\u{feff}{text}").replace('\n', "\r\n");
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), utf16.as_slice()] {
            std::fs::write(file.path(), bytes).unwrap();
            assert_refused(&settings, fault);
        }
    }
}
