//! A real Chromium, driven through WebDriver.

use std::process::Command;

use anyhow::{Context, Result, ensure};
use bellows_testkit::{Process, installed, wait_until};
use serde_json::{Value, json};

/// WebDriver's codes for the keys that are not characters.
pub mod key {
    pub const TAB: char = '\u{e004}';
    pub const ENTER: char = '\u{e007}';
    pub const ESCAPE: char = '\u{e00c}';
    pub const PAGE_UP: char = '\u{e00e}';
    pub const PAGE_DOWN: char = '\u{e00f}';
    pub const END: char = '\u{e010}';
    pub const HOME: char = '\u{e011}';
    pub const LEFT: char = '\u{e012}';
    pub const UP: char = '\u{e013}';
    pub const RIGHT: char = '\u{e014}';
    pub const DOWN: char = '\u{e015}';
}

const FLAGS: [&str; 9] = [
    "--headless",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-component-update",
    "--disable-quic",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--window-size=1300,900",
    // With a pipe, the browser ends when its driver is killed.
    "--remote-debugging-pipe",
];
const HELPERS: &str = "const one = it => document.querySelector(it), \
    all = it => [...document.querySelectorAll(it)], texts = it => all(it).map(it => it.textContent);";

pub struct Browser {
    session: String,
    client: reqwest::Client,
    _driver: Process,
    _folder: tempfile::TempDir,
}

/// A client for servers on loopback.
pub fn client() -> Result<reqwest::Client> {
    #[expect(deprecated, reason = "ring is the one TLS backend of this workspace")]
    drop(rustls::crypto::ring::default_provider().install_default());
    Ok(reqwest::Client::builder().no_proxy().build()?)
}

/// The word of a program's log that follows `before`, once the log has it.
pub async fn word_after(process: &mut Process, before: &str) -> Result<String> {
    process.wait_for_log(before).await?;
    let mut word = None;
    wait_until("the end of the line", async || {
        let log = process.log();
        let rest = log.split_once(before).and_then(|(_, rest)| rest.split_once([' ', '\n']));
        word = rest.map(|(word, _)| word.trim_end_matches('.').to_owned());
        Ok(word.is_some())
    })
    .await?;
    word.context("no word")
}

impl Browser {
    pub async fn open(url: &str) -> Result<Self> {
        let folder = tempfile::tempdir()?;
        let mut command =
            Command::new(installed("BELLOWS_BROWSER_DRIVER").unwrap_or("chromedriver".into()));
        command.arg("--port=0").env("TMPDIR", folder.path());
        let mut driver = Process::spawn(&mut command, &folder.path().join("driver.log"))?;
        let port = word_after(&mut driver, "started successfully on port ").await?;
        let is_root = Command::new("id").arg("-u").output()?.stdout == b"0\n";
        let flags = Vec::from_iter(FLAGS.into_iter().chain(is_root.then_some("--no-sandbox")));
        let wanted = json!({
            "goog:chromeOptions": {"binary": installed("BELLOWS_BROWSER")?, "args": flags},
            "goog:loggingPrefs": {"browser": "ALL", "performance": "ALL"},
            "timeouts": {"script": 300_000},
        });
        let session = format!("http://127.0.0.1:{port}/session");
        let mut browser = Self { session, client: client()?, _driver: driver, _folder: folder };
        let started = browser.call("", json!({"capabilities": {"alwaysMatch": wanted}})).await?;
        browser.session += &format!("/{}", started["sessionId"].as_str().context("no session")?);
        browser.call("/url", json!({"url": url})).await?;
        Ok(browser)
    }

    async fn call(&self, path: &str, body: Value) -> Result<Value> {
        let reply = self.client.post(format!("{}{path}", self.session)).json(&body).send().await?;
        let (status, mut reply) = (reply.status(), reply.json::<Value>().await?);
        ensure!(status.is_success(), "{path} {body}: {}", reply["value"]["message"]);
        Ok(reply["value"].take())
    }

    /// The value of a JavaScript expression, which may use `one`, `all` and `texts` on a selector.
    pub async fn value(&self, expression: &str) -> Result<Value> {
        let script = format!("{HELPERS} return ({expression});");
        self.call("/execute/sync", json!({"script": script, "args": []})).await
    }

    /// The text that is shown in an element.
    pub async fn text(&self, selector: &str) -> Result<String> {
        let text = self.value(&format!("one({}).innerText", json!(selector))).await?;
        Ok(text.as_str().context("no text")?.to_owned())
    }

    pub async fn wait_for(&self, selector: &str, text: &str) -> Result<()> {
        let what = format!("{text:?} in {selector}");
        wait_until(&what, async || Ok(self.text(selector).await?.contains(text))).await
    }

    pub async fn click(&self, selector: &str) -> Result<()> {
        // The driver would not scroll to an element that is under the page's header.
        self.value(&format!("one({}).scrollIntoView({{block: 'center'}})", json!(selector)))
            .await?;
        let found =
            self.call("/element", json!({"using": "css selector", "value": selector})).await?;
        let id = found.as_object().and_then(|it| it.values().next()?.as_str()).context("no id")?;
        self.call(&format!("/element/{id}/click"), json!({})).await.map(drop)
    }

    pub async fn press(&self, keys: impl IntoIterator<Item = char>) -> Result<()> {
        let stroke = |key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key}));
        let actions: Vec<_> = keys.into_iter().flat_map(stroke).collect();
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": actions});
        self.call("/actions", json!({"actions": [keyboard]})).await.map(drop)
    }

    /// Shows the page as a screen of this width would, in `light` or `dark` mode.
    pub async fn emulate(&self, width: u32, scheme: &str) -> Result<()> {
        let screen =
            json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        let media = json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]});
        for (name, settings) in [("setDeviceMetricsOverride", screen), ("setEmulatedMedia", media)]
        {
            let command = json!({"cmd": format!("Emulation.{name}"), "params": settings});
            self.call("/goog/cdp/execute", command).await?;
        }
        Ok(())
    }

    pub async fn reload(&self) -> Result<()> {
        self.call("/refresh", json!({})).await.map(drop)
    }

    async fn log(&self, kind: &str) -> Result<Vec<String>> {
        let entries = self.call("/se/log", json!({"type": kind})).await?;
        let entries = entries.as_array().context("no log")?.iter();
        Ok(entries.filter_map(|it| Some(it["message"].as_str()?.to_owned())).collect())
    }

    /// Fails if the page has asked for anything outside `own`, broken its policy or thrown an error.
    pub async fn assert_kept_to(&self, own: &str) -> Result<()> {
        let url = |entry: &String| {
            let event = entry.parse::<Value>().ok()?["message"].take();
            let url = event["params"]["request"]["url"].as_str()?.to_owned();
            // The browser's own blank page comes first.
            (!url.starts_with("data:")).then_some(url)
        };
        let asked: Vec<_> = self.log("performance").await?.iter().filter_map(url).collect();
        ensure!(!asked.is_empty() && asked.iter().all(|it| it.starts_with(own)), "{asked:?}");
        let complaints = self.log("browser").await?;
        ensure!(complaints.is_empty(), "{complaints:?}");
        Ok(())
    }
}
