//! The saved page, opened from disk.

use anyhow::Result;
use bellows_testkit::objects::{self, With};
use serde_json::{Value, json};

use super::{AT, cluster, groups, journal, node, running, ui};
use crate::bellows;
use crate::browser::{Browser, key};

const HOSTILE: &str = r#""'></script><!--<img src=x onerror=alert(1)>&amp;"#;
const FOCUS: &str = "document.activeElement.dataset.subject ?? document.activeElement.id";
const OVERFLOWS: &str = "one('html').scrollWidth > one('html').clientWidth";

async fn open(objects: &[Value]) -> Result<(Browser, String, tempfile::TempDir)> {
    let folder = tempfile::tempdir()?;
    ui(folder.path(), objects, &["--output", "report.html"])?;
    let url = format!("file://{}/report.html", folder.path().display());
    Ok((Browser::open(&url).await?, url, folder))
}

#[tokio::test]
async fn it_shows_every_part_and_explains_as_the_command_does() -> Result<()> {
    let (browser, url, folder) = open(&cluster()).await?;
    let layout = "all('.group').map(group => [...group.querySelectorAll('h3, .zone p, .node')]
        .map(it => it.textContent || it.classList[1]).join(' '))";
    let expected = [
        "batch Zone a needed",
        "web Zone a needed blocked Zone b leaving unneeded",
        "In no group Zone a unmanaged unready",
    ];
    assert_eq!(browser.value(layout).await?, json!(expected));
    // The pod asks for 3 of 4 CPUs and for 4Gi of 16Gi.
    let heights =
        "['::before', '::after'].map(it => parseFloat(getComputedStyle(one('.node'), it).height))";
    assert_eq!(browser.value(&format!("(([a, b]) => a / b)({heights})")).await?, 3);
    for (section, text) in [
        ("#pending", "and 2 more"),
        ("#commands", "scale up from 1 to 2 nodes for default/report"),
        ("#commands", "Draining\tnode web-b-1"),
        ("#cost", "Total\t$1.0000"),
        ("#recommendations", "kubectl annotate"),
        ("#timeline", "2030-01-31 10:00:00\tfailed scale-up\tscaling up web"),
        ("#timeline", "after 2s: sold out"),
    ] {
        let shown = browser.text(section).await?;
        assert!(shown.contains(text), "{text:?} is not in {shown:?}");
    }

    let file = format!("-f={}/cluster.yaml", folder.path().display());
    for (selector, kind) in [
        (".node.blocked", "node/web-a-2"),
        ("#panel [data-subject]", "pod/default/debug"),
        ("#pending [data-subject]", "pod/default/huge"),
        ("#timeline [data-subject]", "node/web-b-1"),
        ("#commands [data-subject^=group]", "group/batch"),
    ] {
        browser.click(selector).await?;
        let (subject, shown) =
            (browser.text("#subject").await?, browser.text("#explanation").await?);
        assert!(subject.starts_with(kind), "{subject}");
        let printed = bellows(&["explain", &subject, &file, AT]).unwrap();
        let printed = printed.trim_start_matches(&subject).split("\nAssumed").next().unwrap();
        printed.lines().for_each(|line| assert!(shown.contains(line.trim()), "{line:?}: {shown}"));
    }
    browser.reload().await?;
    assert_eq!(browser.text("#subject").await?, "group/batch");
    browser.assert_kept_to(&url).await
}

#[tokio::test]
async fn it_works_by_keyboard_alone() -> Result<()> {
    let (browser, ..) = open(&cluster()).await?;
    let legend = [key::TAB; 7];
    for (keys, focus) in [
        (&['/'][..], "search"),
        (&legend, "node/batch-a-1"),
        (&[key::RIGHT, key::RIGHT], "node/web-a-2"),
        (&[key::DOWN], "node/web-b-2"),
        (&[key::LEFT, key::UP], "node/web-a-1"),
        (&[key::PAGE_DOWN], "node/other-a-1"),
        (&[key::END, key::RIGHT], "node/other-a-2"),
        (&[key::HOME], "node/batch-a-1"),
        (&[key::END, key::PAGE_UP], "node/web-a-1"),
        (&[key::ENTER], "subject"),
        (&[key::TAB], "pod/default/shop"),
        (&[key::ENTER, key::ESCAPE], "node/web-a-1"),
    ] {
        browser.press(keys.iter().copied()).await?;
        assert_eq!(browser.value(FOCUS).await?, focus, "after {keys:?}");
    }
    assert_eq!(browser.value("one('#panel').checkVisibility()").await?, false);
    browser.press([key::TAB]).await?;
    assert_eq!(browser.value("document.activeElement.closest('section').id").await?, "pending");

    let shown = "all('.node').filter(it => it.checkVisibility()).map(it => it.dataset.subject)";
    browser.press("/pool=web ZONE=b".chars()).await?;
    assert_eq!(browser.value(shown).await?, json!(["node/web-b-1", "node/web-b-2"]));
    browser.press([key::ENTER, key::ENTER]).await?;
    assert_eq!(browser.text("#subject").await?, "node/web-b-1");
    browser.click("[data-state=unneeded]").await?;
    assert_eq!(browser.value(shown).await?, json!(["node/web-b-2"]));
    Ok(())
}

#[tokio::test]
async fn it_is_legible_in_dark_and_light_mode_on_wide_and_narrow_screens() -> Result<()> {
    // The brightness of the page, and the least contrast of any text with it, as WCAG defines them.
    const COLOURS: &str = "(() => {
        const linear = it => it <= 0.04045 ? it / 12.92 : ((it + 0.055) / 1.055) ** 2.4;
        const light = colour => [0.2126, 0.7152, 0.0722]
            .reduce((sum, weight, at) => sum + weight * linear(colour.match(/\\d+/g)[at] / 255), 0);
        const paper = light(getComputedStyle(one('#nodes')).backgroundColor);
        const inks = all('body *').map(it => light(getComputedStyle(it).color));
        const ratios = inks.map(ink => (Math.max(ink, paper) + 0.05) / (Math.min(ink, paper) + 0.05));
        return [paper, Math.min(...ratios)];
    })()";
    let (browser, ..) = open(&cluster()).await?;
    browser.click(".node").await?;
    for (width, scheme) in [(1400, "light"), (1400, "dark"), (360, "light"), (360, "dark")] {
        browser.emulate(width, scheme).await?;
        let [paper, contrast]: [f64; 2] = serde_json::from_value(browser.value(COLOURS).await?)?;
        assert_eq!(paper < 0.5, scheme == "dark");
        assert!(contrast >= 4.5, "{scheme}: {contrast}");
        assert_eq!(browser.value(OVERFLOWS).await?, false, "at {width}");
    }
    Ok(())
}

#[tokio::test]
async fn names_and_labels_stay_text() -> Result<()> {
    let (name, turned) = (HOSTILE.repeat(6), "\u{202e}");
    let labels = json!({"pool": HOSTILE, "topology.kubernetes.io/zone": HOSTILE, HOSTILE: turned});
    let taints = json!([{"key": HOSTILE, "effect": "PreferNoSchedule"}]);
    let mut waiting = objects::pod(&name, "1", "1Gi");
    waiting["spec"]["nodeSelector"] = json!({HOSTILE: HOSTILE});
    let (browser, url, _folder) = open(&[
        groups(&[HOSTILE]),
        node("a-a").with(
            json!({"metadata": {"name": name, "labels": labels}, "spec": {"taints": taints}}),
        ),
        running(HOSTILE, &name, "1").with(json!({"metadata": {"namespace": HOSTILE}})),
        waiting,
        journal(&name),
        json!({"apiVersion": "example.com/v1", "kind": HOSTILE}),
    ])
    .await?;
    for selector in [".group h3", ".zone", "#pending", "#cost", "#timeline", "#warnings"] {
        assert!(browser.text(selector).await?.contains(HOSTILE), "{selector}");
    }
    browser.click(".node").await?;
    browser.reload().await?;
    assert_eq!(browser.text("#subject").await?, format!("node/{name}"));
    assert!(browser.text("#explanation").await?.contains(&format!("{HOSTILE}=\\u{{202e}}")));
    browser.click("#panel [data-subject]").await?;
    assert_eq!(browser.text("#subject").await?, format!("pod/{HOSTILE}/{HOSTILE}"));
    browser.press("/<img".chars()).await?;
    assert!(browser.text("#matches").await?.contains(&name));
    let counts = "['img, [onerror]', 'script'].map(it => all(it).length)";
    assert_eq!(browser.value(counts).await?, json!([0, 2]));
    assert_eq!(browser.value(OVERFLOWS).await?, false);
    browser.assert_kept_to(&url).await?;

    // Even markup that did get in would not run.
    let inject = "document.body.append(Object.assign(document.createElement('script'), {text: 'window.ran = 1'}))";
    assert_eq!(browser.value(&format!("{inject}, 'ran' in window")).await?, false);
    Ok(())
}

#[tokio::test]
async fn five_thousand_nodes_make_a_small_file_that_can_be_searched() -> Result<()> {
    let pools: Vec<_> = (0..10).map(|it| format!("p{it}")).collect();
    let mut objects = vec![groups(&pools.iter().map(String::as_str).collect::<Vec<_>>())];
    for index in 0..5000 {
        let name = format!("p{}-z{}-{index}", index % 10, index % 3);
        objects.extend([node(&name), running(&format!("app-{index}"), &name, "3")]);
    }
    let (browser, _, folder) = open(&objects).await?;
    let size = folder.path().join("report.html").metadata()?.len();
    assert!(size < 6_000_000, "{size}");
    let counts = "['.node', '.node[tabindex=\"0\"]'].map(it => all(it).length)";
    assert_eq!(browser.value(counts).await?, json!([5000, 1]));
    assert!(browser.value("all('*').length").await?.as_u64() < Some(7000));
    browser.press("/app-4999".chars()).await?;
    browser.click("#matches [data-subject^=pod]").await?;
    assert!(browser.text("#explanation").await?.contains("p9-z1-4999"));
    Ok(())
}
