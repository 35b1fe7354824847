//! The calls on a group's resize requests.

use bellows_core::provider::ProviderError;
use google_cloud_compute_v1::model::InstanceGroupManagerResizeRequest as ResizeRequest;
use google_cloud_gax::paginator::ItemPaginator;

use super::{Api, all_pages, during, on_group, read};
use crate::names::Zonal;

impl Api {
    pub async fn resize_requests(
        &self,
        group: &Zonal,
    ) -> Result<Vec<ResizeRequest>, ProviderError> {
        let request = on_group!(self.named(self.resize_requests.list()), group);
        let all = read(|| all_pages!(request.clone())).await;
        all.map_err(|error| during(format!("listing the resize requests of {}", group.name), error))
    }

    pub async fn request_resize(
        &self,
        group: &Zonal,
        name: &str,
        by: i32,
    ) -> Result<(), ProviderError> {
        let body = ResizeRequest::new().set_name(name).set_resize_by(by);
        let request = on_group!(self.named(self.resize_requests.insert()), group).set_body(body);
        let sent = self.write(&group.zone, |id| request.clone().set_request_id(id).send()).await;
        sent.map_err(|error| {
            during(format!("making a resize request for {by} instances in {}", group.name), error)
        })
    }

    /// Only a request that is accepted can be cancelled.
    pub async fn cancel_request(&self, group: &Zonal, name: &str) -> Result<(), ProviderError> {
        let request =
            on_group!(self.named(self.resize_requests.cancel()), group).set_resize_request(name);
        let sent = self.write(&group.zone, |id| request.clone().set_request_id(id).send()).await;
        sent.map_err(|error| during(format!("cancelling the resize request {name}"), error))
    }

    /// Only a request that has ended can be deleted. Its VMs stay.
    pub async fn delete_request(&self, group: &Zonal, name: &str) -> Result<(), ProviderError> {
        let request =
            on_group!(self.named(self.resize_requests.delete()), group).set_resize_request(name);
        let sent = self.write(&group.zone, |id| request.clone().set_request_id(id).send()).await;
        sent.map_err(|error| during(format!("deleting the resize request {name}"), error))
    }
}
