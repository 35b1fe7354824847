//! A real Prometheus on loopback.

use std::process::Command;

use bellows_testkit::{ControlPlane, Process, free_port, installed, wait_until};
use serde_json::{Value, json};

pub struct Prometheus {
    _process: Process,
    client: reqwest::Client,
    url: String,
    started: i64,
}

impl Prometheus {
    /// It scrapes `target` as the job `bellows`, and loads the alerts as a plain file.
    pub async fn start(plane: &ControlPlane, target: &str) -> Self {
        let config = json!({
            "global": {"scrape_interval": "1s"},
            "rule_files": [super::alerts::file()],
            "scrape_configs": [{"job_name": "bellows", "static_configs": [{"targets": [target]}]}],
        });
        let config = plane.write("prometheus.json", &config.to_string()).unwrap();
        let address = format!("127.0.0.1:{}", free_port().unwrap());
        let mut command = Command::new(installed("BELLOWS_PROMETHEUS").unwrap());
        command
            .env_clear()
            .arg("--config.file")
            .arg(&config)
            .args(["--web.listen-address", &address]);
        command.arg("--storage.tsdb.path").arg(config.with_extension("d"));
        let mut process = plane.spawn("prometheus", &mut command).unwrap();
        process.wait_for_log("Server is ready").await.unwrap();
        let client = reqwest::Client::builder().no_proxy().build().unwrap();
        let url = format!("http://{address}/api/v1/query_range");
        Self { _process: process, client, url, started: jiff::Timestamp::now().as_second() }
    }

    /// The labels of each series for which the query has given a number since the start.
    async fn series(&self, query: &str) -> Vec<Value> {
        let [start, end] =
            [self.started, jiff::Timestamp::now().as_second()].map(|it| it.to_string());
        let request = [("query", query), ("start", &start), ("end", &end), ("step", "0.5")];
        let answer = self.client.get(&self.url).query(&request).send().await.unwrap();
        let answer: Value = answer.json().await.unwrap();
        let results =
            answer["data"]["result"].as_array().unwrap_or_else(|| panic!("{query}: {answer}"));
        let has_number =
            |it: &&Value| it["values"].as_array().unwrap().iter().any(|it| it[1] != "NaN");
        results.iter().filter(has_number).map(|it| it["metric"].clone()).collect()
    }

    /// Waits until the query gives a series with all of these labels.
    pub async fn wait_for(&self, query: &str, labels: &[&str]) {
        let is_labelled = |series: &Value| labels.iter().all(|label| series[label].is_string());
        let has_data = async || Ok(self.series(query).await.iter().any(is_labelled));
        wait_until(&format!("data with {labels:?} from {query}"), has_data).await.unwrap();
    }
}
