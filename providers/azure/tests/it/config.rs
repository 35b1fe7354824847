//! Flags, `azure.json` and the environment.

use bellows_core::provider::{ErrorKind, ProviderFactory, ProviderSettings};
use bellows_provider_azure::Factory;
use serde_json::json;

use crate::harness::{Harness, read};

#[test]
fn check_needs_nothing_that_a_chart_supplies_at_run_time() {
    let discovery =
        vec!["label:cluster-autoscaler-enabled=true,cluster-autoscaler-name=shop".into()];
    assert_eq!(Factory.check(&ProviderSettings { discovery, ..Default::default() }), Ok(()));
}

#[test]
fn bad_groups_name_their_fault() {
    for (spec, fault) in [
        ("asg:tag=a", "must start with label:"),
        ("label:a", "needs a key and a value"),
        ("label:a=", "needs a key and a value"),
        ("label:min=1,max=2", "names no tag"),
        ("label:a=b,min=-1", "min must be a whole number"),
        ("label:a=b,min=3,max=2", "min 3 is above max 2"),
    ] {
        let settings = ProviderSettings { discovery: vec![spec.into()], ..Default::default() };
        let error = Factory.check(&settings).unwrap_err();
        assert!(error.kind == ErrorKind::Config && error.message.contains(fault), "{error}");
    }
    let groups = ["0:1:pool", "0:2:POOL"].map(|spec| spec.parse().unwrap()).into();
    let error = Factory.check(&ProviderSettings { groups, ..Default::default() }).unwrap_err();
    assert!(error.message.contains("twice"), "{error}");
}

#[test]
fn bad_files_name_their_fault_and_quote_no_secret() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let settings =
        ProviderSettings { cloud_config: Some(file.path().into()), ..Default::default() };
    for (text, fault) in [
        (r#"{"aadClientSecret": "hush" oops}"#, "must be JSON"),
        (r#""hush""#, "must be a JSON object"),
        (r#"{"vmType": "standard"}"#, "only scale sets"),
        (r#"{"cloud": "AzureStackCloud"}"#, "must be AzurePublicCloud"),
        (r#"{"resourceGroup": "a/../b"}"#, "resourceGroup or ARM_RESOURCE_GROUP"),
        (r#"{"enableForceDelete": "maybe"}"#, "true or false"),
        (r#"{"vmssCacheTTL": -1}"#, "whole seconds"),
        (r#"{"resourceManagerEndpoint": "http://arm.invalid"}"#, "https"),
        (r#"{"aadClientCertPath": "a.pfx", "aadClientCertPassword": "hush"}"#, "certificates"),
        (r#"{"useManagedIdentityExtension": true, "useWorkloadIdentityExtension": true}"#, "both"),
    ] {
        // As PowerShell saves it.
        let windows = format!("\u{feff}{text}").replace('\n', "\r\n");
        let utf16: Vec<u8> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), utf16.as_slice()] {
            std::fs::write(file.path(), bytes).unwrap();
            let error = Factory.check(&settings).unwrap_err().message;
            assert!(error.contains(fault) && !error.contains("hush"), "{text}: {error}");
        }
    }
}

#[tokio::test]
async fn build_names_what_is_missing() {
    let azure = Harness::empty().await;
    for name in ["ARM_CLIENT_SECRET", "ARM_TENANT_ID", "ARM_CLIENT_ID"] {
        let error = Factory.build(&azure.settings(&[(name, "")])).await.err().unwrap();
        assert!(error.kind == ErrorKind::Config && error.message.contains(name), "{error}");
    }
    assert!(azure.exchanges().is_empty());
}

#[tokio::test]
async fn the_environment_wins_unless_it_is_blank_and_foreign_keys_are_ignored() {
    let azure = Harness::with_pool(1, json!({})).await;
    let config = json!({
        "resourceManagerEndpoint": azure.url(), "resourceGroup": "other", "subscriptionID": "sub",
        "aadClientId": "from-file", "vmType": "vmss", "vnetName": "net", "tagsMap": {"a": "b"},
    });
    std::fs::write(azure.folder.path().join("azure.json"), config.to_string()).unwrap();
    let env = [
        ("ARM_RESOURCE_GROUP", "Shop-RG"),
        ("ARM_SUBSCRIPTION_ID", " "),
        ("AZURE_CLIENT_ID", "newer"),
    ];
    read(&azure.cloud(&env).await).await.unwrap();
    assert!(azure.requests("POST", "/token")[0].body.contains("client_id=newer"));
    assert!(azure.requests("GET", "/compute").is_empty());
}
