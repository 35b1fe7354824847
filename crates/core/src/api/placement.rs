//! A pod's wishes about where it runs.

use super::{LabelSelector, SelectorRequirement};

messages! {
    struct Affinity {
        node_affinity: NodeAffinity = [message, required, tag = 1],
        pod_affinity: PodAffinity = [message, required, tag = 2],
        pod_anti_affinity: PodAffinity = [message, required, tag = 3],
    }

    struct NodeAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Option<NodeSelector> = [message, optional, tag = 1],
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<PreferredSchedulingTerm> = [message, repeated, tag = 2],
    }

    struct NodeSelector {
        node_selector_terms: Vec<NodeSelectorTerm> = [message, repeated, tag = 1],
    }

    struct NodeSelectorTerm {
        match_expressions: Vec<SelectorRequirement> = [message, repeated, tag = 1],
        match_fields: Vec<SelectorRequirement> = [message, repeated, tag = 2],
    }

    struct PreferredSchedulingTerm {
        weight: i32 = [int32, tag = 1],
        preference: NodeSelectorTerm = [message, required, tag = 2],
    }

    struct PodAffinity {
        #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
        required: Vec<PodAffinityTerm> = [message, repeated, tag = 1],
        #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution")]
        preferred: Vec<WeightedPodAffinityTerm> = [message, repeated, tag = 2],
    }

    struct PodAffinityTerm {
        label_selector: Option<LabelSelector> = [message, optional, tag = 1],
        namespaces: Vec<String> = [string, repeated, tag = 2],
        topology_key: String = [string, tag = 3],
        namespace_selector: Option<LabelSelector> = [message, optional, tag = 4],
        match_label_keys: Vec<String> = [string, repeated, tag = 5],
        mismatch_label_keys: Vec<String> = [string, repeated, tag = 6],
    }

    struct WeightedPodAffinityTerm {
        weight: i32 = [int32, tag = 1],
        pod_affinity_term: PodAffinityTerm = [message, required, tag = 2],
    }

    struct Toleration {
        key: String = [string, tag = 1],
        operator: String = [string, tag = 2],
        value: String = [string, tag = 3],
        effect: String = [string, tag = 4],
    }

    struct TopologySpreadConstraint {
        max_skew: i32 = [int32, tag = 1],
        topology_key: String = [string, tag = 2],
        when_unsatisfiable: String = [string, tag = 3],
        label_selector: Option<LabelSelector> = [message, optional, tag = 4],
        min_domains: Option<i32> = [int32, optional, tag = 5],
        node_affinity_policy: String = [string, tag = 6],
        node_taints_policy: String = [string, tag = 7],
        match_label_keys: Vec<String> = [string, repeated, tag = 8],
    }
}
