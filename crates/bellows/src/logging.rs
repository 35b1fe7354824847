//! Logs in klog's text and JSON formats, under klog's flags.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;

use anyhow::{Context as _, Result};
use parking_lot::Mutex;
use serde_json::{Map, json};
use tracing::field::{Field, Visit};
use tracing::level_filters::LevelFilter;
use tracing::{Event, Level, Subscriber};
use tracing_subscriber::Layer;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::layer::{Context, SubscriberExt};

use crate::flags::Kind::{Bool, Duration, Text};
use crate::flags::{Kind, Topic, Value, ignored, set, topic};

const DEBUG_VERBOSITY: i32 = 4;
const TRACE_VERBOSITY: i32 = 6;
/// These can log a credential or a whole reply, or repeat each failure that Bellows reports itself.
const SILENCED: [&str; 4] = ["azure_core", "typespec", "kube_client", "tower_http"];

/// The logging flags. Their defaults come from [`flags`].
#[derive(Debug, Clone, Default)]
pub struct Logging {
    verbosity: i32,
    format: Format,
    threshold: Severity,
    skip_headers: bool,
    only_stderr: bool,
    also_stderr: bool,
    file: Option<PathBuf>,
    file_mebibytes: u32,
}

type Target = Logging;

pub fn flags() -> Topic<Logging> {
    topic! { "Logging":
        "v" = "0", set!(verbosity),
            "Verbosity. Every action is logged at 0; 4 adds detail, and 6 each API request.";
        "logging-format" = "text", set!(format), "`text` or `json`.";
        "stderrthreshold" = "INFO", set!(threshold),
            "The least severity that goes to standard error: INFO, WARNING, ERROR or FATAL.";
        "skip-headers" = "false", set!(skip_headers), "Leave the prefix off each line of text.";
        "logtostderr" = "true", set!(only_stderr),
            "Log to standard error alone. If false, log to `--log-file` as well.";
        "log-file" = "", set!(file), "The file to log to, with `--logtostderr=false`.";
        "log-file-max-size" = "1800", set!(file_mebibytes),
            "The size in MiB at which the log file is emptied; 0 is no limit.";
        "alsologtostderr" = "false", set!(also_stderr),
            "With a log file, send every severity to standard error too.";
        "log-dir" = "", ignored(Text), "Logs go to standard error or to `--log-file`.";
        "one-output" = "false", ignored(Bool), "There is one log for all severities.";
        "add-dir-header" = "false", ignored(Bool), "Each line names its source's folder already.";
        "skip-log-headers" = "false", ignored(Bool), "A log file has no header.";
        "log-flush-frequency" = "5s", ignored(Duration), "Each line is written at once.";
        "log-json-info-buffer-size" = "", ignored(Text), "Each line is written at once.";
        "log-text-info-buffer-size" = "", ignored(Text), "Each line is written at once.";
        "log-json-split-stream" = "false", ignored(Bool), "No log goes to standard output.";
        "log-text-split-stream" = "false", ignored(Bool), "No log goes to standard output.";
        "legacy-stderr-threshold-behavior" = "false", ignored(Bool),
            "`--stderrthreshold` always applies.";
        "vmodule" = "", ignored(Text), "It names Go source files. Use `--v`.";
        "log-backtrace-at" = "", ignored(Text), "It names a Go source file.";
    }
}

#[derive(Debug, Clone, Copy, Default)]
enum Format {
    #[default]
    Text,
    Json,
}

impl Value for Format {
    const KIND: Kind = Text;

    fn read(text: &str) -> Result<Self, String> {
        match text {
            "text" => Ok(Self::Text),
            "json" => Ok(Self::Json),
            _ => Err(format!("{text:?} is not text or json")),
        }
    }
}

/// An index into [`SEVERITIES`].
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
struct Severity(usize);

const SEVERITIES: [&str; 4] = ["INFO", "WARNING", "ERROR", "FATAL"];

impl Value for Severity {
    const KIND: Kind = Text;

    fn read(text: &str) -> Result<Self, String> {
        let named = SEVERITIES.iter().position(|name| name.eq_ignore_ascii_case(text));
        let index = named.or_else(|| text.parse().ok());
        index.map(Self).ok_or_else(|| format!("{text:?} is not one of {}", SEVERITIES.join(", ")))
    }
}

impl Logging {
    /// What to tell a user whose flags do not work together.
    pub fn warning(&self) -> Option<&'static str> {
        match (self.only_stderr, &self.file) {
            (true, Some(_)) => Some("--log-file has no effect without --logtostderr=false"),
            (false, None) => Some("--logtostderr=false has no effect without --log-file"),
            _ => None,
        }
    }

    /// Starts logging, once in a process.
    pub fn install(&self) -> Result<()> {
        let file = self.file.as_ref().filter(|_| !self.only_stderr).map(|path| {
            let file = File::options().create(true).append(true).open(path);
            file.map(Mutex::new).with_context(|| format!("cannot write to --log-file {path:?}"))
        });
        let writer = Writer { settings: self.clone(), file: file.transpose()? };
        let subscriber = tracing_subscriber::registry().with(self.filter()).with(writer);
        Ok(tracing::subscriber::set_global_default(subscriber)?)
    }

    /// Verbosity reaches Bellows' own crates only: an SDK's debug output may hold secrets.
    fn filter(&self) -> Targets {
        let own = match self.verbosity {
            TRACE_VERBOSITY.. => Level::TRACE,
            DEBUG_VERBOSITY.. => Level::DEBUG,
            _ => Level::INFO,
        };
        Targets::new()
            .with_default(Level::WARN)
            .with_target("bellows", own)
            .with_targets(SILENCED.map(|target| (target, LevelFilter::OFF)))
    }
}

struct Writer {
    settings: Logging,
    file: Option<Mutex<File>>,
}

impl<S: Subscriber> Layer<S> for Writer {
    fn on_event(&self, event: &Event<'_>, _: Context<'_, S>) {
        let Logging { format, threshold, skip_headers, also_stderr, .. } = self.settings;
        let record = Record::of(event);
        let severity = record.severity;
        let line = match format {
            Format::Text => record.text(skip_headers),
            Format::Json => record.json(),
        };
        // There is nowhere to report that a log cannot be written.
        if let Some(file) = &self.file {
            drop(self.append(&file.lock(), &line));
        }
        if severity >= threshold || (also_stderr && self.file.is_some()) {
            drop(io::stderr().write_all(line.as_bytes()));
        }
    }
}

impl Writer {
    fn append(&self, mut file: &File, line: &str) -> io::Result<()> {
        let limit = u64::from(self.settings.file_mebibytes) << 20;
        if limit > 0 && file.metadata()?.len() >= limit {
            file.set_len(0)?;
        }
        file.write_all(line.as_bytes())
    }
}

struct Record {
    time: jiff::Timestamp,
    severity: Severity,
    verbosity: i32,
    caller: String,
    message: String,
    fields: Map<String, serde_json::Value>,
}

impl Record {
    fn of(event: &Event<'_>) -> Self {
        let source = event.metadata();
        let (severity, verbosity) = match *source.level() {
            Level::ERROR => (2, 0),
            Level::WARN => (1, 0),
            Level::INFO => (0, 0),
            Level::DEBUG => (0, DEBUG_VERBOSITY),
            Level::TRACE => (0, TRACE_VERBOSITY),
        };
        let path = source.file().unwrap_or_default();
        let mut parts = path.rsplit('/').filter(|part| *part != "src");
        let (file, folder) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default());
        let mut record = Self {
            time: jiff::Timestamp::now(),
            severity: Severity(severity),
            verbosity,
            caller: format!("{folder}/{file}:{}", source.line().unwrap_or_default()),
            message: String::new(),
            fields: Map::new(),
        };
        event.record(&mut record);
        record
    }

    fn text(self, skip_header: bool) -> String {
        let mut line = String::new();
        if !skip_header {
            let letter = &SEVERITIES[self.severity.0][..1];
            let time = self.time.strftime("%m%d %H:%M:%S%.6f");
            line = format!("{letter}{time} {:>7} {}] ", std::process::id(), self.caller);
        }
        // A name or a server's reply must not be able to start a line of its own.
        for character in self.message.chars() {
            if character.is_control() {
                line.extend(character.escape_default());
            } else {
                line.push(character);
            }
        }
        line.extend(self.fields.iter().map(|(name, value)| format!(" {name}={value}")));
        line + "\n"
    }

    fn json(mut self) -> String {
        let own = [
            ("ts", json!(self.time.as_microsecond() as f64 / 1000.0)),
            ("caller", json!(self.caller)),
            ("level", json!(SEVERITIES[self.severity.0].to_lowercase())),
            ("msg", json!(self.message)),
            ("v", json!(self.verbosity)),
        ];
        self.fields.extend(own.map(|(name, value)| (name.to_owned(), value)));
        format!("{}\n", json!(self.fields))
    }

    fn put(&mut self, field: &Field, value: impl Into<serde_json::Value>) {
        self.fields.insert(field.name().to_owned(), value.into());
    }
}

impl Visit for Record {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        match field.name() {
            "message" => write!(self.message, "{value:?}").unwrap_or_default(),
            _ => self.put(field, format!("{value:?}")),
        }
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.record_debug(field, &format_args!("{value}"));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.put(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.put(field, value);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_verbosity_opens_the_logs_of_dependencies() {
        let filter = Logging { verbosity: 99, ..Logging::default() }.filter();
        assert!(filter.would_enable("bellows_cluster::api", &Level::TRACE));
        assert!(filter.would_enable("aws_config::imds", &Level::WARN));
        assert!(!filter.would_enable("aws_config::imds", &Level::INFO));
        assert!(!filter.would_enable("azure_core::policies", &Level::ERROR));
    }

    #[test]
    fn a_record_is_one_line_in_either_format() {
        let record = || Record {
            time: "2026-03-04T05:06:07.000008Z".parse().unwrap(),
            severity: Severity(1),
            verbosity: 0,
            caller: "a/b.rs:1".to_owned(),
            message: "one\ntwo".to_owned(),
            fields: Map::from_iter([("node".to_owned(), json!("x\ny"))]),
        };
        let text = record().text(false);
        assert!(text.starts_with("W0304 05:06:07.000008 "), "{text}");
        assert!(text.ends_with(" a/b.rs:1] one\\ntwo node=\"x\\ny\"\n"), "{text}");
        let json: serde_json::Value = serde_json::from_str(&record().json()).unwrap();
        assert_eq!((&json["msg"], &json["node"]), (&json!("one\ntwo"), &json!("x\ny")));
    }
}
