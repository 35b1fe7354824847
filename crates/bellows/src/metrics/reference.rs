//! Generates the manual's page of metrics from the metrics themselves.

use std::collections::BTreeMap;
use std::time::Duration;

use bellows_controller::Observer;
use bellows_planner::{Limits, Plan};
use prometheus::core::Collector;

use super::{DeschedulingMetrics, Metrics};

/// The labels and the help of each metric, by its full name.
type Families = BTreeMap<String, (String, String)>;

/// What a scrape shows. It leaves out a metric that has labels and no sample yet.
fn scraped(text: &str) -> Families {
    let helps = text.lines().filter_map(|line| line.strip_prefix("# HELP ")?.split_once(' '));
    helps.map(|(name, help)| (name.to_owned(), (String::new(), help.to_owned()))).collect()
}

fn declared(prefix: &str, collectors: Vec<&dyn Collector>) -> Families {
    let descriptions = collectors.into_iter().flat_map(Collector::desc);
    let entries = descriptions.map(|it| {
        (format!("{prefix}{}", it.fq_name), (it.variable_labels.join(","), it.help.clone()))
    });
    entries.collect()
}

/// Takes the metrics whose names have this prefix, and lists together those with one meaning.
fn section(families: &mut Families, prefix: &str) -> String {
    let mut rows: Vec<(Vec<String>, String)> = Vec::new();
    for (name, (labels, help)) in families.extract_if(.., |name, _| name.starts_with(prefix)) {
        let labels = if labels.is_empty() { labels } else { format!("{{{labels}}}") };
        let name = format!("`{}{labels}`", &name[prefix.len()..]);
        match rows.iter_mut().find(|row| row.1 == help) {
            Some(row) => row.0.push(name),
            None => rows.push((vec![name], help)),
        }
    }
    let rows = rows.iter().map(|(names, help)| format!("| {} | {help} |\n", names.join(", ")));
    format!(
        "\n## `{prefix}*`\n\n| Name and labels | Meaning |\n|---|---|\n{}",
        rows.collect::<String>()
    )
}

#[test]
fn the_page_of_metrics_matches_the_metrics() {
    let metrics = Metrics::new(&Limits::default(), true).unwrap();
    metrics.planned(&Plan::default(), Duration::ZERO);
    let descheduling = DeschedulingMetrics::new().unwrap().with_build_info().unwrap();
    let mut families = scraped(&(metrics.render().unwrap() + &descheduling.render().unwrap()));
    families.extend(declared("cluster_autoscaler_", metrics.state.lock().series.collectors()));
    families.extend(declared("descheduler_", descheduling.collectors()));

    let sections = ["cluster_autoscaler_", "descheduler_", "process_"];
    let page = sections.map(|prefix| section(&mut families, prefix)).concat();
    assert_eq!(families, Families::new(), "no section has these");
    crate::generated_page::assert_current("metrics.md", &page);
}
