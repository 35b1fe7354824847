//! Things that go wrong, as a scenario describes them.

use std::time::Duration;

use bellows_core::{Kind, duration};
use schemars::JsonSchema;
use serde::Deserialize;

use super::GroupSpec;
use super::values::{Name, any_name, some_duration};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Fault {
    pub kind: FaultKind,
    /// When it begins.
    #[serde(default, with = "duration")]
    #[schemars(with = "String")]
    pub at: Duration,
    /// By default to the end, but a stopped autoscaler is back in 10 seconds.
    #[serde(default, rename = "for", deserialize_with = "some_duration")]
    #[schemars(with = "Option<String>")]
    pub lasts: Option<Duration>,
    /// By default every group.
    #[serde(default, deserialize_with = "any_name")]
    #[schemars(with = "Option<Name>")]
    pub group: Option<Name>,
    /// Only the groups of this zone.
    pub zone: Option<Name>,
    /// By default every watch.
    pub watch: Option<Watched>,
    /// How slow, late or long, as the `kind` says.
    #[serde(default, deserialize_with = "some_duration")]
    #[schemars(with = "Option<String>")]
    pub delay: Option<Duration>,
    /// The share of calls that it strikes; by default all.
    pub chance: Option<f64>,
    /// How many nodes it strikes; by default one.
    pub nodes: Option<u32>,
    /// Whether a duplicate Node is ready, and takes pods; by default it is not.
    pub ready: Option<bool>,
    /// The type of a node condition, which turns `True`.
    pub condition: Option<Name>,
    /// The condition flaps: it holds for this long, and is then clear for as long.
    #[serde(default, deserialize_with = "some_duration")]
    #[schemars(with = "Option<String>")]
    pub every: Option<Duration>,
    /// The key of the taint that tells of an interruption. By default the provider does.
    pub taint: Option<String>,
    /// Whether the cloud launches a replacement as soon as it gives notice of an interruption.
    pub replaced_by_cloud: Option<bool>,
    /// It begins right after this many more writes to a node, a pod or the cloud.
    pub after_writes: Option<u32>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[schemars(transform = bellows_schema::open)]
pub enum FaultKind {
    /// New instances fail for lack of capacity.
    Stockout,
    /// The call for an increase is refused.
    QuotaExceeded,
    /// An increase is accepted, and fails later with no instance.
    IncreaseFails,
    /// An increase is accepted, and nothing happens.
    IncreaseStalls,
    /// Machines that start meanwhile never join the cluster.
    NeverRegisters,
    /// Machines that start meanwhile never become ready.
    NeverReady,
    /// Machines that start meanwhile never publish their devices.
    DriverFails,
    /// The cloud throttles the share `chance` of calls.
    Throttling,
    /// The cloud refuses calls, so no write is made.
    CloudOutage,
    /// Calls to the cloud take `delay`.
    SlowCloud,
    /// A write to the cloud is made, but its reply is lost.
    LostCloudReplies,
    /// The API server refuses calls.
    ApiOutage,
    /// Calls to the API server take `delay`.
    SlowApi,
    /// A write to the API server is made, but its reply is lost.
    LostApiReplies,
    /// The `watch` runs `delay` late.
    LateWatch,
    /// The `watch` breaks, and then resumes.
    BrokenWatch,
    /// The `watch` expires, and lists again.
    ExpiredWatch,
    /// Nodes turn unready.
    NodeFailure,
    /// Nodes vanish for good.
    NodeLoss,
    /// An operator cordons nodes.
    Cordon,
    /// The autoscaler gets SIGKILL, and is back after `for`.
    Kill,
    /// The autoscaler gets SIGTERM, and is back after `for`.
    Restart,
    /// An autoscaler that starts meanwhile finds its saved state corrupt.
    CorruptState,
    /// An autoscaler that starts meanwhile finds no saved state.
    LostState,
    /// The `watch` stays open and says nothing, but catches up every 90 s and when it is proved
    /// current.
    SilentWatch,
    /// Target sizes and instance lists are `delay` old.
    LaggingReads,
    /// Calls about the group take `delay`. Groups are then read one by one.
    HangingGroup,
    /// Machines vanish, and the target shrinks. Their Nodes stay until the fault ends.
    MachineLoss,
    /// The nodes of `zone` turn unready, and its groups have no capacity.
    ZoneOutage,
    /// The autoscaler gets SIGTERM, and the next leader starts within 2 s.
    LeaderChange,
    /// A running machine gets a second Node with its provider id.
    DuplicateNode,
    /// The provider leaves the group out of its list. Its machines run on.
    UnlistedGroup,
    /// A pod that fits nowhere is nominated to a node that is dead or gone.
    StaleNomination,
    /// Nodes have the annotation `bellows/replace`.
    ReplaceRequest,
    /// Nodes have the annotation `karpenter.sh/do-not-disrupt`.
    DoNotDisrupt,
    /// The machines that exist when it begins have drifted. `--config` must turn drift on.
    Drift,
    /// The provider calls every machine drifted, new ones too.
    EndlessDrift,
    /// Nodes have the `condition`. `--config` must list it for a repair.
    NodeCondition,
    /// Nodes that turn ready meanwhile have the `condition` for good.
    SickImage,
    /// The cloud gives notice, takes the machine after `delay`, and launches another. If the fault
    /// ends sooner, the notice is withdrawn.
    Interruption,
    /// The provider refuses to delete these `nodes`, or by default any of the group.
    DeletionHold,
}

impl FaultKind {
    /// The fields that mean something for it, besides `kind`, `at` and `afterWrites`.
    pub fn fields(self) -> &'static [&'static str] {
        use FaultKind::*;
        match self {
            Stockout | QuotaExceeded | IncreaseFails | IncreaseStalls | NeverRegisters
            | NeverReady | DriverFails | CloudOutage | UnlistedGroup => &["for", "group"],
            Throttling | LostCloudReplies | LostApiReplies => &["for", "chance"],
            SlowCloud | SlowApi => &["for", "delay"],
            LateWatch => &["for", "delay", "watch"],
            LaggingReads | HangingGroup => &["for", "delay", "group"],
            ZoneOutage => &["for", "zone"],
            LeaderChange => &[],
            BrokenWatch | ExpiredWatch | SilentWatch => &["for", "watch"],
            NodeFailure | Cordon | MachineLoss | ReplaceRequest | DoNotDisrupt | DeletionHold => {
                &["for", "group", "nodes"]
            }
            Drift | EndlessDrift => &["for", "group"],
            NodeCondition => &["for", "group", "nodes", "condition", "every"],
            SickImage => &["for", "group", "condition"],
            Interruption => &["for", "group", "nodes", "delay", "taint", "replacedByCloud"],
            NodeLoss => &["group", "nodes"],
            DuplicateNode => &["for", "group", "nodes", "ready"],
            ApiOutage | Kill | Restart | CorruptState | LostState | StaleNomination => &["for"],
        }
    }

    pub fn description(self) -> &'static str {
        use FaultKind::*;
        match self {
            Stockout => "the cloud has no capacity",
            QuotaExceeded => "the quota is used up",
            IncreaseFails => "increases fail after they were accepted",
            IncreaseStalls => "increases are accepted but never begun",
            NeverRegisters => "new machines never join the cluster",
            NeverReady => "new nodes never become ready",
            DriverFails => "new nodes never publish their devices",
            Throttling => "the cloud throttles calls",
            CloudOutage => "the cloud does not answer",
            SlowCloud => "the cloud is slow",
            LostCloudReplies => "the cloud's replies to writes get lost",
            ApiOutage => "the API server is down",
            SlowApi => "the API server is slow",
            LostApiReplies => "the API server's replies to writes get lost",
            LateWatch => "watches run late",
            BrokenWatch => "watches are interrupted",
            ExpiredWatch => "watches have expired",
            NodeFailure => "nodes stop responding",
            NodeLoss => "the cloud takes nodes away",
            Cordon => "an operator cordons nodes",
            Kill => "the autoscaler is killed",
            Restart => "the autoscaler is told to stop",
            CorruptState => "the saved state is corrupt",
            LostState => "the saved state is lost",
            SilentWatch => "watches stay open and say nothing",
            LaggingReads => "the cloud's sizes and instance lists show the past",
            HangingGroup => "the cloud's calls hang",
            MachineLoss => "machines vanish and leave their nodes behind",
            ZoneOutage => "nodes stop responding and the cloud has no capacity",
            LeaderChange => "the autoscaler hands over to another",
            DuplicateNode => "a second Node has the provider id of a running one",
            UnlistedGroup => "the provider stops listing groups",
            StaleNomination => "pending pods are nominated to nodes that are dead or gone",
            ReplaceRequest => "an operator asks for nodes to be replaced",
            DoNotDisrupt => "an operator marks nodes as not to be disrupted",
            Drift => "machines differ from what their group now launches",
            EndlessDrift => "the provider says that even new machines have drifted",
            NodeCondition => "nodes report a condition",
            SickImage => "new nodes report a condition",
            Interruption => "the cloud gives notice that it will take machines away",
            DeletionHold => "the cloud refuses to delete machines",
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
#[schemars(transform = bellows_schema::open)]
pub enum Watched {
    Pods,
    Nodes,
    Budgets,
}

impl Fault {
    pub fn strikes_group(&self, group: &GroupSpec) -> bool {
        self.group.as_ref().is_none_or(|name| *name == group.name)
            && (self.zone.is_none() || self.zone == group.zone)
    }

    pub fn strikes_watch(&self, kind: &Kind) -> bool {
        self.watch.is_none_or(|watched| match watched {
            Watched::Pods => *kind == Kind::POD,
            Watched::Nodes => *kind == Kind::NODE,
            Watched::Budgets => *kind == Kind::BUDGET,
        })
    }

    /// The optional fields that were given.
    pub fn given(&self) -> impl Iterator<Item = &'static str> {
        let fields = [
            ("for", self.lasts.is_some()),
            ("group", self.group.is_some()),
            ("zone", self.zone.is_some()),
            ("watch", self.watch.is_some()),
            ("delay", self.delay.is_some()),
            ("chance", self.chance.is_some()),
            ("nodes", self.nodes.is_some()),
            ("ready", self.ready.is_some()),
            ("condition", self.condition.is_some()),
            ("every", self.every.is_some()),
            ("taint", self.taint.is_some()),
            ("replacedByCloud", self.replaced_by_cloud.is_some()),
        ];
        fields.into_iter().filter(|(_, given)| *given).map(|(name, _)| name)
    }
}
