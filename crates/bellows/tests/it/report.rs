//! `bellows simulate --report`, in a real browser.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

const HOSTILE: &str = "<img src=x onerror=alert(1)>&amp;\"'</svg>";

/// Loads the report in a frame, and writes down what the browser made of it.
const INSPECTOR: &str = r#"<!doctype html><pre id="found"></pre>
<iframe src="report.html" width="1000" onload="
  const page = this.contentDocument, all = selector => [...page.querySelectorAll(selector)];
  found.textContent = encodeURIComponent(JSON.stringify({
    foreign: all('script, img, link, iframe, [src], [href]').length,
    columns: all('th.number').map(cell => cell.textContent),
    title: page.title,
    drawnLines: all('path.line').filter(line => line.getBBox().width > 700 && line.getBBox().height > 0).length,
    filledNodes: all('path.fill').filter(bar => bar.getBBox().height > 0).length,
    overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    text: page.body.innerText,
  }))"></iframe>"#;

fn inspect(folder: &Path) -> Value {
    let browser = std::env::var_os("BELLOWS_BROWSER");
    let browser = browser
        .expect("no browser: install Chromium and run `cargo xtask test`, or set BELLOWS_BROWSER");
    std::fs::write(folder.join("inspector.html"), INSPECTOR).unwrap();
    let is_root = Command::new("id").arg("-u").output().unwrap().stdout == b"0\n";
    let output = Command::new(browser)
        .args(["--headless", "--disable-gpu", "--no-first-run", "--allow-file-access-from-files"])
        .args([
            "--disable-background-networking",
            "--disable-component-update",
            "--disable-sync",
            "--disable-quic",
        ])
        .arg("--host-resolver-rules=MAP * ~NOTFOUND")
        .args(is_root.then_some("--no-sandbox"))
        .arg(format!("--user-data-dir={}", folder.join("profile").display()))
        .args(["--timeout=120000", "--dump-dom"])
        .arg(folder.join("inspector.html"))
        .output()
        .unwrap();
    let dom = String::from_utf8(output.stdout).unwrap();
    let found = dom.split(r#"<pre id="found">"#).nth(1).and_then(|rest| rest.split('<').next());
    let found =
        found.unwrap_or_else(|| panic!("{dom}\n{}", String::from_utf8_lossy(&output.stderr)));
    let (decoded, _) = url::form_urlencoded::parse(found.as_bytes()).next().unwrap();
    serde_json::from_str(&decoded).unwrap()
}

#[test]
fn a_comparison_draws_both_runs_and_keeps_names_as_text() {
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

    let found = inspect(folder.path());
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
}
