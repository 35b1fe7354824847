//! Flags and bad input. Nothing here reaches a cluster.

use std::ffi::OsStr;
use std::net::TcpListener;
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;

/// Holds files for flags to name, and a port that nothing may connect to.
struct Site {
    folder: TempDir,
    listener: TcpListener,
}

#[derive(Debug)]
struct Ended {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Site {
    fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let server = format!("https://{}", listener.local_addr().unwrap());
        let kubeconfig = |cluster| {
            let contexts = json!([{"name": "c", "context": {"cluster": "c"}}]);
            json!({"current-context": "c", "contexts": contexts, "clusters": [{"name": "c", "cluster": cluster}]})
        };
        let scheduler = |name| {
            json!({"apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
                "profiles": [{"schedulerName": name}]})
        };
        let certificate = rcgen::generate_simple_self_signed(["a".to_owned()]).unwrap().cert.pem();
        let folder = TempDir::new().unwrap();
        for (name, text) in [
            (
                "good",
                kubeconfig(json!({"server": server, "certificate-authority": "cert"})).to_string(),
            ),
            (
                "no-ca",
                kubeconfig(json!({"server": server, "certificate-authority": "gone"})).to_string(),
            ),
            ("no-url", kubeconfig(json!({"server": "somewhere"})).to_string()),
            ("broken", "users:\n- user: {token: SECRET\n  ]: [".to_owned()),
            ("empty", String::new()),
            ("cert", certificate),
            ("batch", scheduler("batch").to_string()),
            ("gpu", scheduler("gpu").to_string()),
            ("config", "{apiVersion: bellows/v1, kind: Config}".to_owned()),
        ] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        Self { folder, listener }
    }

    fn run(&self, line: &str) -> Ended {
        let address = self.listener.local_addr().unwrap().to_string();
        self.run_words(line.replace("TAKEN", &address).split_whitespace())
    }

    fn run_words(&self, words: impl IntoIterator<Item: AsRef<OsStr>>) -> Ended {
        let mut command = Command::new(env!("CARGO_BIN_EXE_bellows"));
        let output = command.args(words).env_clear().current_dir(&self.folder).output().unwrap();
        assert!(self.listener.accept().is_err(), "it connected");
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ended {
            code: output.status.code(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }
}

impl Ended {
    fn assert_failed(&self, code: i32, words: &str) {
        assert_eq!(self.code, Some(code), "{self:?}");
        assert!(
            self.stderr.starts_with("error: ") && self.stderr.contains(words),
            "{words}: {self:?}"
        );
        assert!(self.stdout.is_empty() && !self.stderr.contains("SECRET"), "{self:?}");
    }
}

#[test]
fn bad_input_gets_one_message_from_check_and_from_start_up() {
    let wrong_flags = [
        ("--scan-intervall=1s", "did you mean --scan-interval?"),
        ("--zzz", "unknown flag --zzz: --help lists"),
        ("-é", "unknown flag"),
        ("--scan-interval=10", "--scan-interval: \"10\" is not a duration: write it like"),
        ("--scan-interval=0", "must be above 0"),
        ("--scan-interval", "needs a value"),
        ("--leader-elect=yes", "not true or false"),
        ("--max-nodes-total=-1", "not from 0 to"),
        ("--predicate-parallelism=many", "not a whole number"),
        ("--scale-down-utilization-threshold=NaN", "not a number"),
        ("--scale-down-utilization-threshold=-1", "is negative"),
        ("--cores-total=9:1", "MIN:MAX"),
        ("--gpu-total=0:4", "TYPE:MIN:MAX"),
        ("--nodes=5:1:a", "MIN:MAX:NAME"),
        ("--expander=random,price", "put random last"),
        ("--namespace=../x", "not a Kubernetes name"),
        ("--address=8085", "HOST:PORT"),
        ("--logging-format=xml", "text or json"),
        ("--enable-proactive-scaleup", "not supported; remove it"),
        ("--leader-elect-resource-lock=endpoints", "always a Lease"),
        ("--leader-elect-lease-duration=5s", "must exceed"),
        ("--drain-priority-config=0:5 --max-graceful-termination-sec=9", "give only one"),
        ("--allowed-scheduler-names=a --bypassed-scheduler-names=b", "must also be in"),
        ("--v=2 check", "a command comes first"),
    ];
    let wrong_references = [
        ("--cloud-provider=nimbus", "there is no provider \"nimbus\""),
        ("--kubeconfig=gone", "No such file or directory (os error 2); point --kubeconfig"),
        ("--kubeconfig=broken", "not a kubeconfig in YAML"),
        ("--kubeconfig=empty", "current context"),
        ("--kubeconfig=no-ca", "certificate authority"),
        ("--kubeconfig=no-url", "not an http or https URL"),
        ("--kubernetes=TAKEN", "--kubernetes must be"),
        ("--scheduler-config-file=gone", "cannot read --scheduler-config-file: gone"),
        ("--scheduler-config-file=good", "good"),
        ("--expander=grpc", "needs --grpc-expander-url and --grpc-expander-cert"),
        ("--expander=grpc --grpc-expander-url=TAKEN --grpc-expander-cert=empty", "PEM certificate"),
        ("--expander=grpc --grpc-expander-url=/ --grpc-expander-cert=cert", "not HOST:PORT"),
    ];
    let site = Site::new();
    for command in ["check", ""] {
        for (code, cases) in [(2, &wrong_flags[..]), (1, &wrong_references[..])] {
            for (flags, words) in cases {
                site.run(&format!("{command} --cloud-provider=kwok {flags}"))
                    .assert_failed(code, words);
            }
        }
    }
    site.run("chekc").assert_failed(2, "did you mean `bellows check`?");
    site.run_words([OsStr::from_bytes(b"--v=\xff")]).assert_failed(2, "not UTF-8");
    site.run("--cloud-provider=kwok").assert_failed(1, "outside a cluster pass --kubeconfig");
    let start = "--cloud-provider=kwok --kubeconfig=good";
    site.run(&format!("{start} --address=TAKEN")).assert_failed(1, "choose another --address");
    site.run(&format!("{start} --logtostderr=false --log-file=a/b")).assert_failed(1, "--log-file");
}

#[test]
fn check_passes_a_charts_flags_and_warns_of_each_that_has_no_effect() {
    let ended = Site::new().run(
        "check --cloud-provider=kwok --namespace=kube-system --logtostderr=true --stderrthreshold=info \
         --v=4 --max-empty-bulk-delete=10 --scale-down-delay-after-add=10m0s --kubeconfig good \
         --expander=priority,grpc --grpc-expander-url=dns:///TAKEN --grpc-expander-cert=cert \
         --scheduler-config-file=batch --scheduler-config-file=gpu --enable-provisioning-requests=false \
         --parallel_drain --aws-use-static-instance-list",
    );
    assert!(ended.code == Some(0) && ended.stdout.starts_with("ok: "), "{ended:?}");
    let warned: Vec<_> =
        ended.stderr.lines().map(|line| line.split(" has no effect.").next().unwrap()).collect();
    assert_eq!(warned, ["warning: --parallel-drain", "warning: --aws-use-static-instance-list"]);
}

#[test]
fn check_takes_a_file_with_no_provider() {
    let site = Site::new();
    for line in ["check --config=config", "check --scheduler-config-file=batch"] {
        let ended = site.run(line);
        assert!(ended.code == Some(0) && ended.stdout.contains("no provider was"), "{ended:?}");
    }
    site.run("check --config=batch").assert_failed(2, "--config: batch:1: apiVersion");
    site.run("check --config=config --expander=grpc").assert_failed(1, "needs --grpc-expander-url");
    site.run("check --config=config --cloud-provider=nimbus").assert_failed(1, "no provider");
}

#[test]
fn logs_follow_klogs_flags() {
    let site = Site::new();
    let logged = |flags| {
        let stderr = site.run(&format!("--profiling --cloud-provider=nimbus {flags}")).stderr;
        stderr.split_once("error: ").unwrap().0.to_owned()
    };
    assert!(logged("").starts_with('W') && logged("").contains("] --profiling has no effect"));
    assert!(logged("--skip-headers").starts_with("--profiling"));
    assert_eq!(logged("--stderrthreshold=2 --logtostderr=false --log-file=log"), "");
    assert!(
        std::fs::read_to_string(site.folder.path().join("log")).unwrap().contains("--profiling")
    );
    let line: serde_json::Value = serde_json::from_str(&logged("--logging-format=json")).unwrap();
    assert!(line["ts"].is_f64() && line["msg"].as_str().unwrap().starts_with("--profiling"));
}

#[test]
fn help_version_and_providers_print_and_succeed() {
    let site = Site::new();
    for (line, words) in [
        ("--help", "--scan-interval=DURATION  (default: 10s)"),
        ("help", "  providers "),
        ("help --", "  providers "),
        ("check -h", "Usage: bellows check"),
        ("--version", env!("CARGO_PKG_VERSION")),
        ("providers", "kwok\n"),
    ] {
        let ended = site.run(line);
        assert!(ended.code == Some(0) && ended.stdout.contains(words), "{ended:?}");
    }
}

#[test]
fn short_help_fits_a_screen_and_names_ten_flags_that_long_help_has() {
    let site = Site::new();
    let (short, long) = (site.run("-h").stdout, site.run("--help").stdout);
    assert!(short.lines().count() <= 60 && short.contains("Examples:"), "{short}");
    assert!(short.lines().all(|line| line.len() <= 100), "{short}");
    let flags: Vec<_> = short.lines().filter(|line| line.starts_with("  --")).collect();
    assert_eq!(flags.len(), 10, "{short}");
    for flag in flags {
        assert!(long.contains(flag.trim().split(['=', ' ']).next().unwrap()), "{flag}");
    }
    assert_eq!(site.run("help plan").stdout, site.run("plan --help").stdout);
}

#[test]
fn a_context_that_cannot_be_used_is_named() {
    let site = Site::new();
    site.run("plan --context=c").assert_failed(1, "--context needs a kubeconfig");
    site.run("plan --kubeconfig=good --context=d")
        .assert_failed(1, "no context \"d\"; give --context one of \"c\"");
}

#[test]
fn a_flag_of_one_letter_is_named_with_one_dash() {
    let site = Site::new();
    for (line, words) in [
        ("schema -o json", "error: -o: \"json\" is not"),
        ("plan -f", "error: -f needs a value: write -f=TEXT"),
        ("check -x", "error: unknown flag -x: did you mean -v?"),
    ] {
        site.run(line).assert_failed(2, words);
    }
}

#[test]
fn a_closed_standard_error_changes_no_outcome() {
    for (line, code) in [
        ("simulate -f cluster.yaml --duration=10s", 0),
        ("simulate --duration=10s --profiling", 0),
        ("plan -f cluster.yaml --profiling", 0),
        ("check --policy-config-file=../policy.yaml --profiling", 0),
        ("check --zzz", 2),
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = Command::new(env!("CARGO_BIN_EXE_bellows"));
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/files")).env_clear();
        let output = command.args(line.split(' ')).stderr(writer).output().unwrap();
        assert_eq!(
            (output.status.code(), output.stdout.is_empty()),
            (Some(code), code != 0),
            "{line}"
        );
    }
}
