//! Nodes.

use super::{ObjectMeta, ResourceList, Time};

messages! {
    struct Node {
        metadata: ObjectMeta = [message, required, tag = 1],
        spec: NodeSpec = [message, required, tag = 2],
        status: NodeStatus = [message, required, tag = 3],
    }

    struct NodeSpec {
        #[serde(rename = "providerID")]
        provider_id: String = [string, tag = 3],
        unschedulable: bool = [bool, tag = 4],
        taints: Vec<Taint> = [message, repeated, tag = 5],
    }

    struct Taint {
        key: String = [string, tag = 1],
        value: String = [string, tag = 2],
        effect: String = [string, tag = 3],
    }

    struct NodeStatus {
        capacity: ResourceList = [btree_map = "string, message", tag = 1],
        allocatable: ResourceList = [btree_map = "string, message", tag = 2],
        conditions: Vec<NodeCondition> = [message, repeated, tag = 4],
    }

    struct NodeCondition {
        #[serde(rename = "type")]
        kind: String = [string, tag = 1],
        status: String = [string, tag = 2],
        last_transition_time: Option<Time> = [message, optional, tag = 4],
    }
}
