//! `bellows simulate --report`, in a real browser.

use std::process::Command;

use anyhow::Result;
use serde_json::json;

use crate::browser::Browser;

const HOSTILE: &str = "<img src=x onerror=alert(1)>&amp;\"'</svg>";

const FINDINGS: &str = "{
    foreign: all('script, img, link, iframe, [src], [href]').length,
    columns: texts('th.number'),
    title: document.title,
    drawnLines: all('path.line').filter(line => line.getBBox().width > 700 && line.getBBox().height > 0).length,
    filledNodes: all('path.fill').filter(bar => bar.getBBox().height > 0).length,
    overflows: one('html').scrollWidth > one('html').clientWidth,
    text: document.body.innerText,
}";

#[tokio::test]
async fn a_comparison_draws_both_runs_and_keeps_names_as_text() -> Result<()> {
    let folder = tempfile::tempdir().unwrap();
    let name = format!("{}.json", HOSTILE.replace('/', ""));
    let scenario = json!({
        "apiVersion": "bellows/v1", "kind": "Scenario", "duration": "30m",
        "nodeGroups": [{"name": "std", "capacity": {"cpu": 4, "memory": "16Gi"}, "price": 0.2}],
        "workloads": [{"name": "web", "requests": {"cpu": 3}, "changes": [{"at": "1m", "replicas": 2}, {"at": "5m", "replicas": 0}]}],
    });
    std::fs::write(folder.path().join(&name), scenario.to_string()).unwrap();
    let other = format!("--status-taint={HOSTILE}");
    let output = Command::new(env!("CARGO_BIN_EXE_bellows"))
        .args([
            "simulate",
            &name,
            "--report=report.html",
            "--compare=--scale-down-unneeded-time=1m",
            "--compare",
            &other,
        ])
        .current_dir(folder.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");

    let url = format!("file://{}/report.html", folder.path().display());
    let browser = Browser::open(&url).await?;
    let found = browser.value(FINDINGS).await?;
    assert_eq!(found["title"], format!("Bellows simulation: {name}"));
    assert_eq!(
        found["columns"],
        json!(["as given", format!("with --scale-down-unneeded-time=1m {other}")])
    );
    assert_eq!((&found["foreign"], &found["overflows"]), (&json!(0), &json!(false)));
    assert_eq!((&found["drawnLines"], &found["filledNodes"]), (&json!(6), &json!(4)));
    let text = found["text"].as_str().unwrap();
    assert_eq!(
        (text.matches("\tbought\t").count(), text.matches("\tremoved\t").count()),
        (2, 4),
        "{text}"
    );
    browser.assert_kept_to(&url).await
}
