//! Every block of code in the manual is run or checked. A block that nothing here can check fails.
//!
//! - `sh`: each command must succeed.
//! - `console`: the lines after `$ COMMAND` must be its output, where `...` stands for any lines.
//! - A file whose first line is a comment with its name is saved, and a later command must use it.
//! - Any other `yaml` is a config file or Kubernetes objects, and any `json` is parsed.
//! - `rust`: its first line, a signature, must be one that the planner has.

use std::path::Path;

use bellows_testkit::wait_until;

use crate::demo::Demo;
use crate::page::{Block, Page};
use crate::reader::Reader;
use crate::{BINARY, files, repository};

const START: &str = "docs/start.md";

/// The commands of an `sh` block, each on one line and without its comment.
fn commands(script: &str) -> Vec<String> {
    let script = script.replace("\\\n", " ");
    let lines = script.lines().filter_map(|line| line.split(" # ").next()).map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with('#')).map(str::to_owned).collect()
}

/// Whether `shown` is the output, with `...` in place of any run of lines.
fn is_excerpt(shown: &[&str], output: &[&str]) -> bool {
    match shown.split_first() {
        None => output.is_empty(),
        Some((&"...", rest)) => (0..=output.len()).any(|skip| is_excerpt(rest, &output[skip..])),
        Some((line, rest)) => output.first() == Some(line) && is_excerpt(rest, &output[1..]),
    }
}

fn file_name(block: &Block) -> Option<&str> {
    let name = block.text.lines().next()?.strip_prefix("# ")?;
    (block.language != "sh" && name.contains('.') && !name.contains(' ')).then_some(name)
}

async fn check_transcript(reader: &mut Reader<'_>, text: &str) -> Result<(), String> {
    let (command, shown) = text.split_once('\n').ok_or("it shows no output")?;
    let output = reader.run(command.strip_prefix("$ ").ok_or("it has no `$ COMMAND`")?).await?;
    let (shown, real): (Vec<_>, Vec<_>) = (shown.lines().collect(), output.lines().collect());
    is_excerpt(&shown, &real).then_some(()).ok_or(format!("the real output is:\n{output}"))
}

fn check_signature(code: &str) -> Result<(), String> {
    let signature = code.lines().next().unwrap_or_default();
    let sources = files(&repository().join("crates/planner/src"), "rs");
    // Which parameters a function uses, and so names, is its own affair.
    let types = |text: &str| -> String {
        let parts = text.split(['(', ',']).map(|it| it.rsplit(": ").next().unwrap_or_default());
        parts.flat_map(str::split_whitespace).collect()
    };
    let has = |path: &_| types(&std::fs::read_to_string(path).unwrap()).contains(&types(signature));
    sources.iter().any(has).then_some(()).ok_or("the planner has no such function".into())
}

async fn check(reader: &mut Reader<'_>, block: &Block, later: &[Block]) -> Result<(), String> {
    if let Some(name) = file_name(block) {
        reader.save(name, &block.text);
        let is_used = later.iter().any(|it| it.language == "sh" && it.text.contains(name));
        return is_used.then_some(()).ok_or("no later command uses this file".into());
    }
    match block.language.as_str() {
        "sh" => {
            for command in commands(&block.text) {
                reader.run(&command).await.map_err(|why| format!("{command}\n{why}"))?;
            }
            Ok(())
        }
        "console" => check_transcript(reader, &block.text).await,
        "yaml" => {
            reader.save("example.yaml", &block.text);
            let command = match block.text.contains("\nkind: Config\n") {
                true => "bellows check --config=example.yaml",
                false => "kubectl apply --dry-run=server -f example.yaml",
            };
            reader.run(command).await.map(drop)
        }
        "json" => {
            let parsed = serde_json::from_str::<serde_json::Value>(&block.text);
            parsed.map(drop).map_err(|error| error.to_string())
        }
        "rust" => check_signature(&block.text),
        other => Err(format!("no test can check a block of {other:?}")),
    }
}

#[tokio::test]
async fn every_example_works() {
    let mut demo = Demo::start(Path::new(BINARY)).await.unwrap();
    let mut failures = Vec::new();
    for page in Page::all().iter().filter(|page| page.name != START) {
        let mut reader = Reader::new(&demo);
        reader.run("source target/demo/env").await.unwrap();
        for (index, block) in page.blocks.iter().enumerate() {
            if let Err(why) = check(&mut reader, block, &page.blocks[index + 1..]).await {
                failures.push(format!("{}:\n{}--> {why}", page.name, block.text));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n\n"));
    demo.bellows.ensure_running().unwrap();
}

#[tokio::test]
async fn the_ten_minute_start_scales_up_explains_and_scales_down() {
    let page = Page::read(START);
    assert!(page.blocks.iter().all(|block| block.language == "sh"));
    let steps: Vec<_> = page.blocks.iter().flat_map(|block| commands(&block.text)).collect();
    assert_eq!(steps[0], "cargo xtask demo");
    let demo = Demo::start(Path::new(BINARY)).await.unwrap();
    let nodes = async || demo.plane.api().list("/api/v1/nodes").await.unwrap().len();
    let first = nodes().await;

    let (mut reader, mut most, mut said) = (Reader::new(&demo), first, String::new());
    for step in &steps[1..] {
        said += &reader.run(step).await.unwrap_or_else(|why| panic!("{step}\n{why}"));
        most = most.max(nodes().await);
    }
    assert!(most > first, "no node was added:\n{said}");
    assert!(said.contains("insufficient cpu"), "{said}");
    wait_until("the spare nodes to go", async || Ok(nodes().await < most)).await.unwrap();
}

#[test]
fn an_excerpt_must_match_line_for_line() {
    let output = ["a", "b", "c"];
    assert!(is_excerpt(&output, &output) && is_excerpt(&["...", "b", "..."], &output));
    for wrong in [&["a", "c"][..], &["a", "b"], &["...", "c", "...", "a"], &["...", "x", "..."]] {
        assert!(!is_excerpt(wrong, &output), "{wrong:?}");
    }
}
