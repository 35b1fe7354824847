//! The served page, as what it shows changes.

use std::collections::BTreeSet;

use anyhow::Result;
use bellows_testkit::ControlPlane;
use bellows_testkit::objects::{self, With};
use serde_json::{Value, json};

use super::{AT, cluster, journal, node, running, serve, write};
use crate::browser::{Browser, key};

const USER: &str = "system:serviceaccount:default:viewer";
/// What a reader would hate to lose.
const PLACE: &str = "[document.activeElement.dataset.subject, one('#subject').textContent,
    one('.node[aria-current]').dataset.subject, one('#pending details').open,
    one('.groups').scrollTop, scrollY]";

#[tokio::test]
async fn an_update_keeps_the_readers_place_and_a_failure_shows() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let mut objects = cluster();
    objects.extend((0..140).map(|it| node(&format!("web-c-{it:03}"))));
    write(folder.path(), &objects)?;
    let (mut server, url) = serve(folder.path(), &["-f=cluster.yaml", AT]).await?;
    let browser = Browser::open(&url).await?;
    browser.wait_for("#state", "Live").await?;
    browser.wait_for("#recommendations", "kubectl annotate").await?;
    browser.click("#pending summary").await?;
    browser.click("[data-subject='node/web-a-2']").await?;
    browser.press([key::TAB]).await?;
    browser.value("one('.groups').scrollTop = 40, scrollTo(0, 60)").await?;
    let place = json!(["pod/default/debug", "node/web-a-2", "node/web-a-2", true, 40, 60]);
    assert_eq!(browser.value(PLACE).await?, place);

    objects.extend([node("web-a-0"), running("added", "web-a-2", "2")]);
    write(folder.path(), &objects)?;
    browser.wait_for("#explanation", "default/added").await?;
    assert_eq!(browser.value(PLACE).await?, place);
    let title = browser.value("one('.node[aria-current]').title").await?;
    assert_eq!(title, "web-a-2: Needed, CPU 75%, memory 50%");
    assert_eq!(browser.value("all('.node').length").await?, 148);

    write(folder.path(), &[json!("not an object")])?;
    browser.wait_for("#problem", "cluster.yaml").await?;
    assert_eq!(browser.text("#state").await?, "Out of date");
    objects.retain(|it| it["metadata"]["name"] != "web-a-2" && it["spec"]["nodeName"] != "web-a-2");
    write(folder.path(), &objects)?;
    browser.wait_for("#explanation", "not in the cluster now").await?;
    browser.wait_for("#state", "Live").await?;
    browser.assert_kept_to(&url).await?;

    server.kill();
    browser.wait_for("#problem", "bellows ui does not answer").await
}

#[tokio::test]
async fn a_cluster_is_followed_by_watches_through_an_outage_and_only_read() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let [policy, audit] =
        ["policy", "audit"].map(|it| folder.path().join(it).display().to_string());
    let rules = json!([{"level": "Metadata", "users": [USER]}]);
    let rules = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": rules});
    std::fs::write(&policy, rules.to_string())?;
    let flags = [format!("--audit-policy-file={policy}"), format!("--audit-log-path={audit}")];
    let mut plane = ControlPlane::start_with(&flags).await?;
    let kubeconfig = format!("--kubeconfig={}", viewer(&plane).await?.display());
    let typed = |name| {
        let labels = json!({"node.kubernetes.io/instance-type": "m5.xlarge"});
        objects::node(name, "4", "16Gi").with(json!({"metadata": {"labels": labels}}))
    };
    plane.api().create(&typed("first")).await?;
    let requests = || -> Result<Vec<Value>> {
        let lines = std::fs::read_to_string(&audit)?;
        Ok(lines.lines().filter_map(|line| line.parse().ok()).collect())
    };
    let lists = || -> Result<usize> {
        let is_list = |it: &&Value| it["verb"] == "list" && it["objectRef"]["resource"] == "nodes";
        Ok(requests()?.iter().filter(is_list).count())
    };

    let (_server, url) = serve(folder.path(), &[&kubeconfig]).await?;
    assert!(requests()?.iter().all(|it| it["verb"] != "watch"), "no page is open yet");
    let browser = Browser::open(&url).await?;
    plane.api().create(&typed("second")).await?;
    browser.wait_for(".group", "Size 2").await?;
    let before = lists()?;
    plane.api().create(&objects::pod("newcomer", "1", "1Gi")).await?;
    browser.wait_for("#pending", "default/newcomer").await?;
    plane.api().delete("/api/v1/nodes/first").await?;
    browser.wait_for(".group", "Size 1").await?;
    browser.wait_for("#timeline", "No journal was found").await?;
    plane.api().create(&journal("first")).await?;
    browser.wait_for("#timeline", "removing first").await?;
    assert_eq!(lists()?, before);

    plane.stop_apiserver();
    browser.wait_for("#problem", "cannot be updated").await?;
    assert_eq!(browser.value("all('.node').length").await?, 1);
    plane.restart_apiserver().await?;
    plane.api().create(&typed("third")).await?;
    browser.wait_for(".group", "Size 2").await?;
    browser.wait_for("#state", "Live").await?;

    let verbs: BTreeSet<_> = requests()?.iter().map(|it| it["verb"].to_string()).collect();
    assert_eq!(Vec::from_iter(verbs), ["\"get\"", "\"list\"", "\"watch\""]);
    browser.assert_kept_to(&url).await
}

/// It has every right, so only its own restraint keeps it from writing.
async fn viewer(plane: &ControlPlane) -> Result<std::path::PathBuf> {
    let binding = json!({"metadata": {"name": "viewer"}, "subjects": [{"kind": "User", "name": USER}],
        "roleRef": {"kind": "ClusterRole", "name": "cluster-admin"}});
    plane.api().post("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", &binding).await?;
    let kubeconfig = plane.service_account("default", "viewer").await?;
    let api = bellows_testkit::JsonApi::new(bellows_testkit::connect(&kubeconfig).await?);
    let has_rights = async || Ok(api.get("/api/v1/pods").await.is_ok());
    bellows_testkit::wait_until("the rights to apply", has_rights).await?;
    Ok(kubeconfig)
}
