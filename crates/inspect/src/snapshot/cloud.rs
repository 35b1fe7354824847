//! The stored form of the node groups.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use bellows_core::devices::DevicePool;
use bellows_core::pod::Detail;
use bellows_core::provider::{
    Failure, GroupOptions, Hold, Instance, InstanceState, NodeGroup, Provider, Template,
};
use bellows_core::{Node, Pod, Sym, Time, api, duration, keys};
use bellows_planner::{Cloud, Group, Settings};
use bellows_scheduling::Snapshot;
use serde::{Deserialize, Serialize};

use super::interruptions::SavedInterruptions;
use super::is_default;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct SavedCloud {
    groups: Vec<SavedGroup>,
    gpu_label: Option<Sym>,
    #[serde(default)]
    claimed_nodes: BTreeMap<Sym, Sym>,
    #[serde(default)]
    has_unexamined_nodes: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    interruptions: SavedInterruptions,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SavedGroup {
    name: Sym,
    min: u32,
    max: u32,
    target: u32,
    price: Option<f64>,
    unreadable: Option<Sym>,
    failure: Option<SavedFailure>,
    /// By the keys that cloud tags use.
    #[serde(default)]
    options: BTreeMap<String, String>,
    #[serde(default)]
    zero_or_max: bool,
    template: Option<api::Node>,
    /// What each static pod of the template asks for.
    #[serde(default)]
    static_pods: Vec<api::ResourceList>,
    /// The template's pools of devices.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    devices: Vec<Arc<DevicePool>>,
    instances: Vec<SavedInstance>,
    /// What differs, by instance.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    drifted: BTreeMap<Sym, Sym>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    holds: Vec<SavedHold>,
}

#[derive(Serialize, Deserialize)]
struct SavedHold {
    instance: Option<Sym>,
    why: Sym,
}

#[derive(Serialize, Deserialize)]
struct SavedInstance {
    id: Sym,
    state: SavedState,
}

#[derive(Serialize, Deserialize)]
enum SavedState {
    Creating,
    Running,
    Deleting,
    Failed(#[serde(with = "SavedFailureFields")] Failure),
}

#[derive(Serialize, Deserialize)]
struct SavedFailure(#[serde(with = "SavedFailureFields")] Failure);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Failure", rename_all = "camelCase")]
struct SavedFailureFields {
    code: String,
    message: String,
    out_of_resources: bool,
}

impl SavedCloud {
    pub(super) fn new(cloud: &Cloud, provider: &Provider, snapshot: &Snapshot) -> Self {
        // Each instance is saved as its node spells it, so that no provider is needed to match them.
        let key_of = provider.instance_key;
        let ids = snapshot.nodes().map(|id| &snapshot.node(id).provider_id);
        let spellings: HashMap<_, _> = ids.map(|id| (key_of(id), id)).collect();
        let spelled = |id: &Sym| spellings.get(&*key_of(id)).copied().unwrap_or(id).clone();
        let hold = |it: &Hold| SavedHold {
            instance: it.instance.as_ref().map(spelled),
            why: it.why.clone(),
        };
        let instance = |Instance { id, state }: &Instance| SavedInstance {
            id: spelled(id),
            state: match state {
                InstanceState::Creating => SavedState::Creating,
                InstanceState::Running => SavedState::Running,
                InstanceState::Deleting => SavedState::Deleting,
                InstanceState::Failed(failure) => SavedState::Failed(failure.clone()),
            },
        };
        let group = |Group { spec, unreadable, declared, price, drifted, .. }: &Group| SavedGroup {
            name: spec.id.clone(),
            min: spec.min_size,
            max: spec.max_size,
            target: spec.target_size,
            price: *price,
            unreadable: unreadable.clone(),
            failure: spec.failure.clone().map(SavedFailure),
            options: save_options(&spec.options),
            zero_or_max: spec.options.zero_or_max,
            template: declared.as_ref().map(|template| save_node(&template.node)),
            static_pods: (declared.iter().flat_map(|template| &template.pods))
                .map(|pod| pod.class.requests.to_api())
                .collect(),
            devices: declared.as_ref().map(|it| it.node.devices.clone()).unwrap_or_default(),
            instances: spec.instances.iter().map(instance).collect(),
            drifted: drifted.iter().map(|(id, why)| (spelled(id), why.clone())).collect(),
            holds: spec.holds.iter().map(hold).collect(),
        };
        Self {
            groups: cloud.groups.iter().map(group).collect(),
            gpu_label: cloud.gpu_label.clone(),
            claimed_nodes: cloud.claimed_nodes.clone().into_iter().collect(),
            has_unexamined_nodes: cloud.has_unexamined_nodes,
            interruptions: SavedInterruptions::new(cloud, provider, snapshot, spelled),
        }
    }

    pub(super) fn restore(&self, read_at: Time, settings: &Settings) -> Cloud {
        Cloud {
            groups: self.groups.iter().map(|group| group.restore(read_at)).collect(),
            gpu_label: self.gpu_label.clone(),
            claimed_nodes: self.claimed_nodes.clone().into_iter().collect(),
            has_unexamined_nodes: self.has_unexamined_nodes,
            interruptions: self.interruptions.restore(&settings.interruption).collect(),
        }
    }
}

impl SavedGroup {
    fn restore(&self, read_at: Time) -> Group {
        let instance = |SavedInstance { id, state }: &SavedInstance| Instance {
            id: id.clone(),
            state: match state {
                SavedState::Creating => InstanceState::Creating,
                SavedState::Running => InstanceState::Running,
                SavedState::Deleting => InstanceState::Deleting,
                SavedState::Failed(failure) => InstanceState::Failed(failure.clone()),
            },
        };
        let mut options = GroupOptions { zero_or_max: self.zero_or_max, ..GroupOptions::default() };
        let wrong = self.options.iter().filter_map(|(key, value)| options.set(key, value).err());
        let unreadable = wrong.last().map(Sym::from).or(self.unreadable.clone());
        let template = |node| {
            let pods = self.static_pods.iter().map(static_pod).collect();
            let node = Node { devices: self.devices.clone(), ..Node::from_api(node) };
            Arc::new(Template { node, pods })
        };
        let spec = NodeGroup {
            id: self.name.clone(),
            min_size: self.min,
            max_size: self.max,
            target_size: self.target,
            instances: self.instances.iter().map(instance).collect(),
            options,
            failure: self.failure.as_ref().map(|failure| failure.0.clone()),
            holds: self
                .holds
                .iter()
                .map(|it| Hold::new(it.instance.clone(), it.why.clone()))
                .collect(),
        };
        let declared = self.template.as_ref().map(template);
        let drifted = self.drifted.clone().into_iter().collect();
        Group {
            spec,
            read_at,
            unreadable,
            declared,
            drifted,
            price: self.price,
            ..Group::default()
        }
    }
}

/// A template, less the annotations that no plan reads, which may hold anything.
pub(super) fn save_node(node: &Node) -> api::Node {
    let mut saved = node.to_api();
    saved.metadata.annotations.retain(|key, _| key == keys::VOLUME_LIMITS);
    saved
}

fn static_pod(requests: &api::ResourceList) -> Arc<Pod> {
    let (mut source, mut container) = (api::Pod::default(), api::Container::default());
    container.resources.requests.clone_from(requests);
    container.resources.requests.remove("pods");
    source.spec.containers.push(container);
    source.metadata.name = "static-pod".to_owned();
    source.metadata.namespace = "kube-system".to_owned();
    source.metadata.annotations.insert(keys::MIRROR.to_owned(), String::new());
    Arc::new(Pod::from_api(&source, Detail::Compact))
}

fn save_options(options: &GroupOptions) -> BTreeMap<String, String> {
    let ratio = |ratio: Option<f64>| ratio.map(|it| it.to_string());
    let time = |time: Option<Duration>| time.map(duration::format);
    let ignores_daemons = options.ignore_daemon_sets_utilization;
    [
        ("scaleDownUtilizationThreshold", ratio(options.utilization_threshold)),
        ("scaleDownGpuUtilizationThreshold", ratio(options.gpu_utilization_threshold)),
        ("scaleDownUnneededTime", time(options.unneeded_time)),
        ("scaleDownUnreadyTime", time(options.unready_time)),
        ("maxNodeProvisionTime", time(options.max_provision_time)),
        ("maxNodeStartupTime", time(options.max_startup_time)),
        ("ignoreDaemonSetsUtilization", ignores_daemons.map(|it| it.to_string())),
    ]
    .into_iter()
    .filter_map(|(key, value)| Some((key.to_owned(), value?)))
    .collect()
}

#[cfg(test)]
mod tests {
    use bellows_controller::Preview;
    use bellows_core::provider::{GenericComparator, Interruption};
    use bellows_core::{Change, Object};

    use super::*;
    use crate::snapshot::Tape;

    #[test]
    fn drift_holds_and_notices_are_saved_as_the_nodes_spell_their_instances() {
        let generic = Arc::new(GenericComparator::new(&Default::default(), &[]));
        let real = Provider {
            instance_key: |id| id.trim_start_matches("cloud://").into(),
            interruption_of: |node| {
                Some(Interruption::new(node.name.clone(), None, "signal".into()))
            },
            ..Tape::default().provider(None, generic.clone())
        };
        let mut preview = Preview {
            now: Time::default(),
            settings: &Default::default(),
            snapshot: Snapshot::new(Default::default(), Vec::new()),
            provider: Tape::default().provider(Some(real), generic),
            state: Default::default(),
            verdicts: Default::default(),
            expander_answer: None,
            policy: None,
            usage: Default::default(),
            pass_verdicts: Default::default(),
        };
        for name in ["a", "b"] {
            let json = serde_json::json!({"metadata": {"name": name}, "spec": {"providerID": format!("cloud://{name}")}});
            preview.snapshot.apply(Change::Upsert(Object::Node(Arc::new(Node::from_json(&json)))));
        }
        let cloud = |id: &str| {
            let (id, mut group) = (Sym::new(id), Group::default());
            group.drifted.insert(id.clone(), "old image".into());
            group.spec.holds = vec![
                Hold::new(Some(id.clone()), "protected".into()),
                Hold::new(None, "paused".into()),
            ];
            let mut notice =
                Interruption::new(id.clone(), Some(Time::from_seconds(120)), "notice".into());
            notice.is_replaced_by_cloud = true;
            let interruptions = [(id, notice)].into_iter().collect();
            Cloud { groups: vec![group], interruptions, ..Cloud::default() }
        };
        let text = serde_json::to_string(&SavedCloud::new(
            &cloud("a"),
            &preview.provider,
            &preview.snapshot,
        ))
        .unwrap();
        let saved: SavedCloud = serde_json::from_str(&text).unwrap();

        let (mut settings, mut expected) = (Settings::default(), cloud("cloud://a"));
        let restored = saved.restore(Time::default(), &settings);
        assert_eq!(restored.groups[0].drifted, expected.groups[0].drifted);
        assert_eq!(restored.groups[0].spec.holds, expected.groups[0].spec.holds);
        assert_eq!(restored.interruptions, expected.interruptions);

        settings.interruption.cloud_signals = true;
        let signal = Interruption::new("cloud://b".into(), None, "signal".into());
        expected.interruptions.insert(signal.instance.clone(), signal);
        assert_eq!(saved.restore(Time::default(), &settings).interruptions, expected.interruptions);
    }
}
