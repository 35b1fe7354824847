//! The groups' options and the GPU label. As in Cluster Autoscaler, no error in them stops a scale-up.

use std::collections::HashMap;
use std::time::Duration;

use bellows_core::Sym;
use bellows_core::provider::{GroupId, GroupOptions};
use parking_lot::Mutex;
use tokio::time::Instant;
use tonic::Code;

use crate::client::Client;
use crate::{convert, wire};

/// Of an error too, so that a call which hangs does not slow every reading.
const LIFETIME: Duration = Duration::from_secs(60);

/// A group's latest options, or why it has none.
type Options = Result<GroupOptions, Sym>;

pub struct Optional {
    pub defaults: wire::Options,
    options: Mutex<HashMap<GroupId, (Instant, Options)>>,
    gpu_label: Mutex<GpuLabel>,
}

#[derive(Clone)]
enum GpuLabel {
    Unasked,
    FailedAt(Instant),
    Known(Option<Sym>),
}

impl Optional {
    pub fn new(defaults: &GroupOptions) -> Self {
        let (defaults, gpu_label) = (convert::defaults(defaults), Mutex::new(GpuLabel::Unasked));
        Self { defaults, options: Mutex::default(), gpu_label }
    }

    pub fn has_asked_about(&self, id: &GroupId) -> bool {
        self.options.lock().contains_key(id)
    }

    pub fn retain(&self, exists: impl Fn(&GroupId) -> bool) {
        self.options.lock().retain(|id, _| exists(id));
    }

    pub async fn options(&self, client: &Client, id: &GroupId) -> Options {
        let earlier = match self.options.lock().get(id).cloned() {
            Some((asked_at, options)) if asked_at.elapsed() < LIFETIME => return options,
            earlier => earlier.map(|(_, options)| options),
        };
        let request = wire::OptionsRequest { id: id.to_string(), defaults: self.defaults };
        let method = "NodeGroupGetOptions";
        // Another group's `Unimplemented` spares only the first call, which a purchase waits for. A
        // server may have options for just some groups, and they may protect nodes.
        let key = if earlier.is_some() { id.as_str() } else { "" };
        let reply = client.read_if_offered::<wire::OptionsReply>(method, key, request, &[]).await;
        let options = match (reply, earlier) {
            (Ok(reply), _) => {
                Ok(reply.and_then(|it| it.options).map(convert::options).unwrap_or_default())
            }
            (Err(error), Some(Ok(earlier))) => {
                tracing::debug!(group = %id, %error, "keeping the group's earlier options");
                Ok(earlier)
            }
            (Err(error), earlier) => {
                if earlier.is_none() {
                    tracing::warn!(
                        "node group {id} is not scaled down until the gRPC server gives its options: {error}"
                    );
                }
                Err(format!("its options are unknown: {error}").into())
            }
        };
        self.options.lock().insert(id.clone(), (Instant::now(), options.clone()));
        options
    }

    pub async fn gpu_label(&self, client: &Client) -> Option<Sym> {
        let is_first = match self.gpu_label.lock().clone() {
            GpuLabel::Known(label) => return label,
            GpuLabel::FailedAt(then) if then.elapsed() < LIFETIME => return None,
            earlier => matches!(earlier, GpuLabel::Unasked),
        };
        match client.read_optional::<wire::Text>("GPULabel", (), &[Code::Unimplemented]).await {
            Ok(reply) => {
                let label = reply.and_then(|label| Sym::non_empty(&label.value));
                *self.gpu_label.lock() = GpuLabel::Known(label.clone());
                label
            }
            Err(error) => {
                if is_first {
                    tracing::warn!(
                        "the gRPC server gave no GPU label, so scaling goes on without one: {error}"
                    );
                }
                *self.gpu_label.lock() = GpuLabel::FailedAt(Instant::now());
                None
            }
        }
    }
}
