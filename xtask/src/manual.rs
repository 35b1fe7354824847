//! The manual's `cargo` commands take too long to run in one test, so they are parsed here.
//! Those of `tests/it` run the tasks themselves.

use clap::Parser;

use crate::Task;
use crate::workspace::{Run, Workspace};

/// What follows `program` in each line of the manual that begins with it.
fn documented(workspace: &Workspace, program: &str) -> Vec<Vec<String>> {
    let mut grep = workspace.command("grep");
    grep.args(["-rh", &format!("^{program} "), "README.md", "CONTRIBUTING.md", "docs"]);
    let words = |line: &str| {
        let words = line[program.len()..].split_whitespace().take_while(|word| *word != "#");
        words.map(str::to_owned).collect()
    };
    grep.read().unwrap().lines().map(words).collect()
}

#[test]
fn every_task_in_the_manual_exists_and_takes_those_arguments() {
    for words in documented(&Workspace::load().unwrap(), "cargo xtask") {
        let parsed = Task::try_parse_from(["xtask".to_owned()].iter().chain(&words));
        assert_eq!(parsed.err().map(|error| error.to_string()), None, "{words:?}");
    }
}

#[test]
fn every_installation_in_the_manual_names_the_binary_and_one_of_its_features() {
    let workspace = Workspace::load().unwrap();
    for words in documented(&workspace, "cargo install") {
        let (feature, rest) = words.split_last().unwrap();
        assert_eq!(
            rest.join(" "),
            "--locked --path crates/bellows --no-default-features --features"
        );
        assert!(workspace.features().unwrap().iter().any(|it| it == feature), "{feature}");
    }
}
