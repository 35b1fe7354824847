//! `bellows simulate`, which needs no provider.

use std::io::Write;
use std::process::{Command, Stdio};

use serde_json::Value;

/// The exit code, standard output and standard error.
fn simulate(arguments: &[&str], input: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_bellows"));
    command.arg("simulate").args(arguments);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    // A slow machine makes any run long enough to report its progress.
    let errors = text(output.stderr);
    let errors = errors.split_inclusive('\n').filter(|line| !line.starts_with("simulated "));
    (output.status.code().unwrap(), text(output.stdout), errors.collect())
}

fn documented_scenario() -> &'static str {
    let page = include_str!("../../../../docs/simulation.md");
    page.split("```").find_map(|block| block.strip_prefix("yaml\n# shop.yaml\n")).unwrap()
}

#[test]
fn the_built_in_scenario_prints_its_recorded_output() {
    let (code, output, errors) = simulate(&[], "");
    assert_eq!((code, errors.as_str()), (0, ""));
    assert!(
        output == include_str!("simulate.txt"),
        "if this is right, save the output of `bellows simulate` as tests/it/simulate.txt:\n{output}"
    );
}

#[test]
fn a_comparison_prints_its_table() {
    let compare = "--compare=--scale-down-enabled=false";
    let (code, output, errors) = simulate(&["-", compare], documented_scenario());
    assert_eq!((code, errors.as_str()), (0, ""));
    let alone = simulate(&["-"], documented_scenario()).1;
    crate::recorded("compare.txt", output.strip_prefix(&alone).unwrap());

    let report = |flag| {
        let output = simulate(&["-", "-o", "json", flag], documented_scenario()).1;
        serde_json::from_str::<Value>(&output).unwrap()
    };
    let (both, second) = (report(compare), report("--scale-down-enabled=false"));
    assert_eq!(both["comparison"]["summary"], second["summary"]);
    assert_ne!(both["summary"], second["summary"]);
}

#[test]
fn the_command_line_outranks_the_scenarios_flags() {
    let removed = |flags: &[&str]| {
        let (_, output, _) = simulate(
            &[&["-", "-o", "json"], flags].concat(),
            &scenario_with("--scale-down-enabled=false"),
        );
        let report: Value = serde_json::from_str(&output).unwrap();
        assert_eq!(report["kind"], "SimulationReport");
        assert_eq!(report["samples"].as_array().unwrap().last().unwrap()["at"], 3600.0);
        report["summary"]["nodesRemoved"].as_u64().unwrap()
    };
    assert_eq!((removed(&[]), removed(&["--scale-down-enabled=true"])), (0, 2));
}

#[test]
fn a_scenario_can_be_cut_short() {
    let (_, output, errors) = simulate(&["-", "--duration=2m"], documented_scenario());
    assert!(output.contains("Simulated   2m"), "{output}{errors}");
}

fn scenario_with(flag: &str) -> String {
    documented_scenario().replace("flags: [", &format!("flags: [{flag}, "))
}

#[test]
fn bad_input_is_named() {
    for (arguments, input, expected_code, words) in [
        (
            &["-"][..],
            scenario_with("--expandr=price"),
            1,
            "standard input:4: flags: unknown flag --expandr: did you mean --expander?",
        ),
        (&["-"], scenario_with("stray"), 1, "flags: unexpected argument"),
        (&["absent.yaml"], String::new(), 1, "cannot read the scenario \"absent.yaml\""),
        (&["."], String::new(), 1, ".: cannot be read"),
        (&["a", "b"], String::new(), 2, "give one scenario"),
        (&["-o", "xml"], String::new(), 2, "give text or json"),
        (&["--expander=grpc"], String::new(), 1, "remove grpc from --expander"),
    ] {
        let (code, output, errors) = simulate(arguments, &input);
        assert_eq!((code, output.as_str()), (expected_code, ""), "{errors}");
        assert!(errors.contains(words), "{errors}");
    }
}
