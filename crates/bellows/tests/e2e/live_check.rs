//! `bellows check --live`, on an API server whose audit log shows every request.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use bellows_core::Kind;
use bellows_testkit::objects::{self, With};
use bellows_testkit::{ControlPlane, wait_until};
use serde_json::{Value, json};

use crate::chart;
use crate::cluster::Cluster;
use crate::old_role::revoke;
use crate::rights::{ACCOUNT, grant};

struct Site {
    plane: ControlPlane,
    kubeconfig: PathBuf,
}

impl Site {
    /// The exit code, and the report.
    fn check(&self, flags: &[&str]) -> (Option<i32>, String) {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_bellows"));
        command.env_clear().args(["check", "--live", "--cloud-provider=kwok"]).args(flags);
        let output = command.arg("--kubeconfig").arg(&self.kubeconfig).output().unwrap();
        (output.status.code(), String::from_utf8(output.stdout).unwrap())
    }

    /// The same, once a change of rights has reached the API server's cache and shows as this text.
    async fn check_showing(&self, text: &str, flags: &[&str]) -> (Option<i32>, String) {
        let waited = wait_until(text, async || Ok(self.check(flags).1.contains(text))).await;
        let checked = self.check(flags);
        assert!(waited.is_ok(), "{text:?} is not in {}", checked.1);
        checked
    }
}

fn lines<'a>(report: &'a str, prefix: &str) -> Vec<&'a str> {
    report.lines().filter_map(|line| line.trim_start().strip_prefix(prefix)).collect()
}

fn writes_in(audit: &Path) -> BTreeSet<String> {
    let log = std::fs::read_to_string(audit).unwrap();
    let events = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
    let writes = events.filter(|event| event["verb"] != "get" && event["verb"] != "list");
    writes.map(|event| event["requestURI"].as_str().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn names_each_missing_right_and_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [policy, audit] = ["policy", "audit"].map(|name| folder.path().join(name));
    let user = format!("system:serviceaccount:kube-system:{ACCOUNT}");
    let rules = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "Metadata", "users": [user]}]});
    std::fs::write(&policy, rules.to_string()).unwrap();
    let flags = [
        format!("--audit-policy-file={}", policy.display()),
        format!("--audit-log-path={}", audit.display()),
    ];
    let plane = ControlPlane::start_with(&flags).await.unwrap();
    let kubeconfig = plane.service_account("kube-system", ACCOUNT).await.unwrap();
    let mut site = Site { plane, kubeconfig };
    let api = site.plane.api();
    let sample =
        objects::node("a", "4", "16Gi").with(json!({"metadata": {"labels": {"pool": "a"}}}));
    for map in objects::kwok_settings("pool", &[sample]) {
        api.create(&map).await.unwrap();
    }

    let (code, report) = site.check(&[]);
    assert_eq!(code, Some(1), "{report}");
    for right in [
        "list, watch pods",
        "get, update nodes",
        "create pods/eviction",
        "get, create, update leases.coordination.k8s.io (kube-system/cluster-autoscaler)",
    ] {
        assert!(lines(&report, "required: missing right: ").contains(&right), "{report}");
    }
    assert!(report.contains("kwok: 0 of 1 checks passed\n  required: "), "{report}");

    grant(api, None).await;
    let (code, report) = site.check_showing("kwok: 1 of 1", &["--expander=priority"]).await;
    assert_eq!((code, lines(&report, "required: ")), (Some(0), vec![]), "{report}");
    let limit_ranges =
        "optional: missing right: list, watch limitranges\n    Without it, a new pod";
    assert!(report.contains(limit_ranges), "{report}");
    for unneeded in ["volcano", "capacityquotas", "provisioningrequests", "volumeattachments"] {
        assert!(!report.contains(unneeded), "{report}");
    }

    api.define(&Kind::CAPACITY_QUOTA, "Cluster").await.unwrap();
    let features = ["--capacity-quotas-enabled", "--enable-provisioning-requests"];
    let status = "optional: missing right: patch capacityquotas.autoscaling.x-k8s.io/status";
    let (code, report) = site.check_showing(status, &features).await;
    assert_eq!(code, Some(0), "{report}");
    assert!(report.contains("Without it, CapacityQuotas are not enforced."), "{report}");
    assert!(report.contains("the cluster does not serve provisioningrequests."), "{report}");

    // The role may read and update only the Lease of the default name.
    let (code, report) = site.check(&["--leader-elect-resource-name=other"]);
    let lease = "missing right: get, update leases.coordination.k8s.io (kube-system/other)";
    assert_eq!((code, lines(&report, "required: ")), (Some(1), vec![lease]));

    revoke(api, &["pods/eviction", "volumeattachments"]).await;
    let attachments = "optional: missing right: list, watch volumeattachments.storage.k8s.io";
    let (code, report) = site.check_showing(attachments, &[]).await;
    let eviction = "missing right: create pods/eviction";
    assert_eq!((code, lines(&report, "required: ")), (Some(1), vec![eviction]));
    for flag in ["--dry-run", "--scale-down-enabled=false"] {
        assert_eq!(site.check(&[flag]).0, Some(0), "{flag} evicts nothing");
    }

    revoke(api, &["namespaces"]).await;
    site.check_showing("optional: missing right: list, watch namespaces", &[]).await;
    let descheduling = folder.path().join("descheduling.yaml");
    let text = "{apiVersion: descheduler/v1alpha2, kind: DeschedulerPolicy, profiles: \
                [{name: a, pluginConfig: [{name: RemoveDuplicates}], \
                plugins: {balance: {enabled: [RemoveDuplicates]}}}]}";
    std::fs::write(&descheduling, text).unwrap();
    let with_policy = format!("--policy-config-file={}", descheduling.display());
    let (code, report) = site.check(&["--dry-run", &with_policy]);
    let namespaces = "missing right: list, watch namespaces";
    assert_eq!((code, lines(&report, "required: ")), (Some(1), vec![namespaces]));

    let reviews = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
    assert_eq!(Vec::from_iter(writes_in(&audit)), [reviews]);

    site.plane.stop_apiserver();
    let (code, report) = site.check(&[]);
    assert_eq!(code, Some(1), "{report}");
    assert!(report.contains("Kubernetes: 0 of 1 checks passed"), "{report}");
}

#[tokio::test]
async fn the_chart_grants_all_that_is_checked() {
    let Cluster { plane, .. } = Cluster::start().await;
    for (kind, scope) in [
        (&Kind::PROVISIONING_REQUEST, "Namespaced"),
        (&Kind::CAPACITY_BUFFER, "Namespaced"),
        (&Kind::CAPACITY_QUOTA, "Cluster"),
        (&Kind::VOLCANO_QUEUE, "Cluster"),
    ] {
        plane.api().define(kind, scope).await.unwrap();
    }
    let features = [
        "--enable-provisioning-requests",
        "--capacity-buffer-controller-enabled",
        "--capacity-quotas-enabled",
    ];
    let values = features.iter().map(|flag| (flag[2..].to_owned(), json!(true)));
    drop(chart::install(&plane, Value::Object(values.collect())).await);
    let kubeconfig = plane.kubeconfig_of("kube-system", "trial").await.unwrap();
    let flags = [&features[..], &["--expander=priority", "--status-config-map-name=trial-status"]];
    let (code, report) =
        Site { plane, kubeconfig }.check_showing("kwok: 1 of 1", &flags.concat()).await;
    assert_eq!((code, lines(&report, "optional: ")), (Some(0), vec![]), "{report}");
}
