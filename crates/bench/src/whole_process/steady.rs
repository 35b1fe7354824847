//! A large cluster that needs next to nothing, under default flags.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::{StreamExt, TryStreamExt};
use serde_json::json;
use tokio::time::sleep;

use super::run::{self, Run};
use crate::objects::{App, PODS_PER_NODE};
use crate::{Scale, figures, usage};

const PODS: &str = "/api/v1/namespaces/default/pods";
const REACTIONS: usize = 5;
/// Out of step with any round scan interval.
const PAUSE: Duration = Duration::from_millis(3300);
/// A replacement is two changes, which makes 200 a second.
const REPLACEMENT_INTERVAL: Duration = Duration::from_millis(10);

pub async fn steady(binary: &Path, scale: Scale) -> Result<()> {
    let nodes = scale.of(5000);
    let pods = nodes * PODS_PER_NODE;
    figures::heading(format!("steady-5000: {nodes} nodes, {pods} pods, {}", binary.display()));
    let window = Duration::from_secs(scale.of(60).clamp(10, 60) as u64);

    let mut run = Run::start(binary, &[], nodes, &[needs_a_node("first")]).await?;
    let process = run.autoscaler.id();
    figures::seconds("start to first decision", run.must_reach(1).await? - run.started);
    let start_cpu = usage::cpu(process)?;
    figures::seconds("CPU until then", start_cpu);

    sleep(window).await;
    let idle = usage::cpu(process)? - start_cpu;
    figures::seconds("idle CPU per minute", idle.mul_f64(60.0 / window.as_secs_f64()));

    figures::seconds("unschedulable pod to resize call, median", reaction(&mut run).await?);
    figures::mebibytes("peak memory", usage::memory(process)?.peak);
    churn(&run, window).await?;
    relist(&mut run).await?;

    let (bought, needed) = (run.cloud.bought(), REACTIONS + 2);
    ensure!(bought == needed, "{bought} nodes were asked for, where {needed} are needed");
    Ok(())
}

/// One pod, of which no node holds two.
fn needs_a_node(name: &str) -> App {
    App::pending(name.to_owned(), 1, run::CORES * 750, 1024)
}

async fn reaction(run: &mut Run) -> Result<Duration> {
    let api = run.plane.api().clone();
    let mut delays = Vec::new();
    for number in 0..REACTIONS {
        sleep(PAUSE).await;
        let (name, before) = (format!("late-{number}"), run.cloud.bought());
        let app = needs_a_node(&name);
        let pod = app.pod(&name, None);
        api.create(&app.replica_set()).await?;
        api.create(&pod).await?;
        let marked = Instant::now();
        api.patch(&format!("{PODS}/{name}/status"), &json!({"status": pod["status"]})).await?;
        delays.push(run.must_reach(before + 1).await? - marked);
    }
    delays.sort();
    Ok(delays[REACTIONS / 2])
}

/// Replaces running pods, each with a new one on the same node.
async fn churn(run: &Run, window: Duration) -> Result<()> {
    let (api, process) = (run.plane.api(), run.autoscaler.id());
    let replicas = run.running.iter().flat_map(|app| (0..app.nodes.len()).map(move |at| (app, at)));
    let replicas: Vec<_> = replicas.collect();
    let replacements = (window.as_millis() / REPLACEMENT_INTERVAL.as_millis()) as usize;
    let (started, cpu) = (tokio::time::Instant::now(), usage::cpu(process)?);
    let replace = async |number: usize| {
        tokio::time::sleep_until(started + REPLACEMENT_INTERVAL * number as u32).await;
        let ((app, index), round) = (replicas[number % replicas.len()], number / replicas.len());
        let name = |round| app.pod_name(index + round * app.nodes.len());
        api.delete(&format!("{PODS}/{}", name(round))).await?;
        api.create(&app.pod(&name(round + 1), app.nodes[index].as_deref())).await.map(drop)
    };
    // In order, and fewer at once than there are pods, so that none is replaced twice at a time.
    let steps = futures::stream::iter(0..replacements).map(&replace);
    steps.buffered(PODS_PER_NODE / 2).try_collect::<()>().await?;

    let seconds = started.elapsed().as_secs_f64();
    figures::count("pod changes a second", (2.0 * replacements as f64 / seconds).round() as usize);
    figures::percent("of a core meanwhile", (usage::cpu(process)? - cpu).as_secs_f64() / seconds);
    Ok(())
}

/// The purchase for a pod that no watch told of shows that the pods were listed again.
async fn relist(run: &mut Run) -> Result<()> {
    let (process, before) = (run.autoscaler.id(), run.cloud.bought());
    let steady = usage::memory(process)?.now;
    usage::reset_peak(process)?;
    run::restart_with(&mut run.plane, run::objects(&needs_a_node("unseen"))).await?;
    run.must_reach(before + 1).await?;
    sleep(PAUSE).await;
    let peak = usage::memory(process)?.peak;
    figures::mebibytes("memory before a relist", steady);
    figures::percent("above that at the relist's peak", peak as f64 / steady as f64 - 1.0);
    Ok(())
}
