//! Reads the objects of a study: those of the live cluster, and then the files.

use std::sync::Arc;

use anyhow::Result;
use bellows_cluster::Kubernetes;
use bellows_core::Kind;
use bellows_core::cluster::{ClusterError, Watch};
use bellows_core::pod::Detail;
use bellows_descheduler::Policy;
use bellows_inspect::World;
use bellows_planner::{Expander, PRIORITY_CONFIG_MAP};
use bellows_scheduling::{Profiles, Snapshot};

use super::Options;
use super::reused::{Needs, Reused};
use super::running::Running;
use crate::commands::progress::Progress;

pub(super) async fn read(
    options: &Options,
    policy: Option<&Policy>,
    running: Option<&mut Running>,
    to_be_saved: bool,
    reused: &mut Reused,
) -> Result<World> {
    let mut kinds = Snapshot::new(Profiles::default(), bellows_builder::filters()).watches();
    policy.iter().for_each(|policy| policy.add_watches(&mut kinds));
    let detail =
        if policy.is_some() || options.keeps_detail { Detail::Full } else { Detail::Compact };
    let mut world = World::new(kinds.clone(), detail, to_be_saved);
    world.warnings.extend(policy.iter().flat_map(|it| it.warnings()).map(ToString::to_string));
    if let Some(running) = running {
        running.brief(&mut world);
        let (cluster, deschedules) = (&running.cluster, policy.is_some());
        read_cluster(cluster, options, kinds, deschedules, detail, &mut world, reused).await?;
    }
    world.default_namespace = options.default_namespace();
    world.progress = Some(Arc::new(Progress::of_reading()));
    world.wants_baseline = options.shows_difference;
    world.read_files(&options.files, options.is_live())?;
    Ok(world)
}

async fn read_cluster(
    cluster: &Kubernetes,
    options: &Options,
    kinds: Vec<&'static Kind>,
    deschedules: bool,
    detail: Detail,
    world: &mut World,
    reused: &mut Reused,
) -> Result<()> {
    let controller = &options.config.controller;
    let watch = if deschedules { Watch::for_descheduling } else { Watch::from };
    let mut lists: Vec<Watch> = kinds.into_iter().map(watch).collect();
    if controller.planner.scale_up.expanders.contains(Expander::Priority) {
        let only = Some((controller.namespace.as_str().into(), PRIORITY_CONFIG_MAP.into()));
        lists.push(Watch { only, ..Watch::from(&Kind::CONFIG_MAP) });
    }
    let by_flag = controller.planner.watches().into_iter().map(Watch::from);
    let watches = lists.iter().cloned().chain(by_flag).collect();
    if reused.fill(world, Needs { watches, detail }) {
        return Ok(());
    }
    for list in lists {
        let strict = Watch { optional: false, ..list.clone() };
        match cluster.list(&strict, |json| world.add(list.kind, json)).await {
            Err(ClusterError::Forbidden(_)) if list.optional => world.forbid(list.kind),
            result => result?,
        }
    }
    // A flag asks for these, so a missing right is not passed over in silence.
    for kind in controller.planner.watches() {
        match cluster
            .list(&Watch { optional: false, ..kind.into() }, |json| world.add(kind, json))
            .await
        {
            Err(error @ ClusterError::Forbidden(_)) => {
                world.warnings.push(error.to_string());
                reused.warnings.push(error.to_string());
                world.forbid(kind);
            }
            result => result?,
        }
    }
    // Only manifests need these, and the autoscaler's own role may not read them.
    let classes = &Kind::PRIORITY_CLASS;
    if !options.files.is_empty()
        && let Err(error) = cluster.list(&classes.into(), |json| world.add(classes, json)).await
    {
        world.warnings.push(format!("new pods get priority 0: {error}"));
    }
    Ok(())
}
