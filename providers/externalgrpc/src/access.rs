//! Tries each RPC that changes nothing.

use bellows_core::provider::{AccessCheck, ProviderError};
use prost::Message;

use crate::client::Client;
use crate::{convert, wire};

pub async fn check(client: &Client, defaults: wire::Options) -> Vec<AccessCheck> {
    let refreshed = client.read::<()>("Refresh", ()).await;
    let listed = client.read::<wire::Groups>("NodeGroups", ()).await;
    let ids: Vec<_> = listed.iter().flat_map(|it| &it.groups).map(|it| it.id.clone()).collect();
    let mut checks = vec![
        AccessCheck::required("Refresh", refreshed),
        AccessCheck::required("NodeGroups", listed.map(drop)),
    ];
    let mut note = |method: &str, if_missing, result| {
        checks.push(match if_missing {
            Some(loss) => AccessCheck::optional(method, loss, result),
            None => AccessCheck::required(method, result),
        });
    };
    let label = client.read::<()>("GPULabel", ()).await;
    note("GPULabel", Some("no label says which nodes have GPUs"), label);
    if ids.is_empty() {
        return checks;
    }

    let names: Vec<_> = ids.iter().map(|id| wire::Text { value: id.clone() }).collect();
    let method = "NodeGroupTargetSize";
    note(method, None, each::<()>(client, method, &names).await.1);

    let method = "NodeGroupNodes";
    let (lists, result) = each::<wire::Instances>(client, method, &names).await;
    note(method, None, result);
    if let Some(wire::Instance { id, .. }) = lists.into_iter().flat_map(|it| it.instances).next() {
        let node = wire::NodeRef { provider_id: id.clone(), name: id, ..<_>::default() };
        let owner = client.read::<()>("NodeGroupForNode", wire::OwnerRequest { node }).await;
        note("NodeGroupForNode", Some("nodes are matched to groups only by providerID"), owner);
    }

    let method = "NodeGroupGetOptions";
    let requests = Vec::from_iter(ids.into_iter().map(|id| wire::OptionsRequest { id, defaults }));
    let loss = "no group is scaled down, unless the server answers Unimplemented";
    note(method, Some(loss), each::<()>(client, method, &requests).await.1);

    let method = "NodeGroupTemplateNodeInfo";
    let (templates, result) = each::<wire::TemplateNode>(client, method, &names).await;
    note(method, Some("a group cannot grow from zero until a node of it was seen"), result);
    if let Some(template) = templates.into_iter().find_map(|it| convert::template(it).ok()?) {
        let request = convert::price_request(&template.node);
        let price = client.read::<()>("PricingNodePrice", request).await;
        note("PricingNodePrice", Some("the server gives no prices"), price);
    }
    checks
}

/// The replies up to the first failure.
async fn each<R: Message + Default + 'static>(
    client: &Client,
    method: &str,
    requests: &[impl Message + Clone + 'static],
) -> (Vec<R>, Result<(), ProviderError>) {
    let mut replies = Vec::new();
    for request in requests {
        match client.read(method, request.clone()).await {
            Ok(reply) => replies.push(reply),
            Err(error) => return (replies, Err(error)),
        }
    }
    (replies, Ok(()))
}
