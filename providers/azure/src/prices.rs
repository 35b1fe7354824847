//! Azure's retail prices, read in the background for each size that is asked about.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bellows_core::provider::{ErrorKind, ProviderError};
use jiff::Timestamp;
use parking_lot::Mutex;
use reqwest::Method;
use serde::Deserialize;
use tokio::sync::{Semaphore, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout_at};
use url::Url;

use crate::arm::ArmError;
use crate::arm::http::{Reply, Server};
use crate::config::is_plain_name;
use crate::definition::Definition;

const KEEP_PRICES: Duration = Duration::from_secs(6 * 60 * 60);
const RETRY_AFTER_FAILURE: Duration = Duration::from_secs(5 * 60);
/// The service counts requests by the minute.
const RETRY_AFTER_THROTTLING: Duration = Duration::from_secs(61);
/// How long a size's first read is waited for, so that a single plan has prices.
const FIRST_WAIT: Duration = Duration::from_millis(1500);
const READS_AT_ONCE: usize = 4;
/// A page has up to 1,000 rows, and one size has about ten.
const MOST_PAGES: usize = 20;

pub struct Prices {
    service: Arc<Service>,
    sizes: Mutex<HashMap<Key, Watched>>,
    /// A task for each size. They end with the provider.
    readers: Mutex<JoinSet<()>>,
}

struct Service {
    server: Server,
    turns: Semaphore,
    has_warned: AtomicBool,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Key {
    region: String,
    size: String,
}

#[derive(Clone)]
struct Watched {
    /// `None` until the first read has ended.
    meters: watch::Receiver<Option<Vec<Meter>>>,
    wait_until: Instant,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    items: Vec<Meter>,
    next_page_link: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Meter {
    retail_price: f64,
    product_name: String,
    sku_name: String,
    unit_of_measure: String,
    effective_start_date: Option<Timestamp>,
    effective_end_date: Option<Timestamp>,
}

impl Prices {
    pub fn new(url: &Url, user_agent: &str) -> Result<Self, ProviderError> {
        let server = Server::new(url, user_agent)?;
        let service =
            Service { server, turns: Semaphore::new(READS_AT_ONCE), has_warned: false.into() };
        Ok(Self { service: Arc::new(service), sizes: Mutex::default(), readers: Mutex::default() })
    }

    /// US dollars for an hour of one of the group's VMs. A region's zones all cost the same.
    pub async fn hourly(&self, group: &Definition) -> Option<f64> {
        let Watched { mut meters, wait_until } = self.watch(Key::of(group)?);
        let _ = timeout_at(wait_until, meters.wait_for(Option::is_some)).await;

        // With Azure Hybrid Benefit the licence is paid for elsewhere.
        let has_own_licence = matches!(group, Definition::Set(set)
            if set.properties.virtual_machine_profile.license_type.starts_with("Windows_"));
        let (licensed, now) = (group.is_windows() && !has_own_licence, Timestamp::now());
        let meters = meters.borrow();
        let suitable = meters.iter().flatten().filter(|meter| {
            meter.is_in_force(now)
                && meter.is_spot() == group.is_spot()
                && meter.is_windows() == licensed
        });
        suitable.max_by_key(|meter| meter.effective_start_date).map(|meter| meter.retail_price)
    }

    /// Reads the group's prices once, past the cache.
    pub async fn try_reading(&self, group: &Definition) -> Option<Result<(), ProviderError>> {
        let read = self.service.read(&Key::of(group)?).await;
        Some(read.map(drop).map_err(|error| error.during("reading retail prices")))
    }

    pub fn host(&self) -> &str {
        self.service.server.url.host_str().unwrap_or_default()
    }

    pub fn shut_down(&self) {
        self.readers.lock().abort_all();
    }

    fn watch(&self, key: Key) -> Watched {
        let start = |key: &Key| {
            let (sender, meters) = watch::channel(None);
            self.readers.lock().spawn(self.service.clone().keep_reading(key.clone(), sender));
            Watched { meters, wait_until: Instant::now() + FIRST_WAIT }
        };
        self.sizes.lock().entry(key).or_insert_with_key(start).clone()
    }
}

impl Key {
    fn of(group: &Definition) -> Option<Self> {
        let region = group.location().replace(' ', "").to_lowercase();
        let size = group.size().to_owned();
        (is_plain_name(&region) && is_plain_name(&size)).then_some(Self { region, size })
    }
}

impl Service {
    async fn keep_reading(self: Arc<Self>, key: Key, known: watch::Sender<Option<Vec<Meter>>>) {
        loop {
            let (meters, pause) = match self.read(&key).await {
                Ok(meters) => (meters, KEEP_PRICES),
                Err(error) => {
                    if !self.has_warned.swap(true, Ordering::Relaxed) {
                        tracing::warn!(
                            "Azure's retail prices could not be read, so the last ones or \
                             estimates are used: {}",
                            error.message
                        );
                    }
                    let throttled = error.kind == ErrorKind::Throttled;
                    (
                        Vec::new(),
                        if throttled { RETRY_AFTER_THROTTLING } else { RETRY_AFTER_FAILURE },
                    )
                }
            };
            // The service has been known to leave sizes out for days.
            if !meters.is_empty() || known.borrow().is_none() {
                known.send_replace(Some(meters));
            }
            sleep(pause).await;
        }
    }

    async fn read(&self, Key { region, size }: &Key) -> Result<Vec<Meter>, ArmError> {
        let _turn = self.turns.acquire().await;
        let filter = format!(
            "serviceName eq 'Virtual Machines' and priceType eq 'Consumption' and \
             armRegionName eq '{region}' and armSkuName eq '{size}'"
        );
        // Without an api-version the filter ignores case, as scale sets do. No token is sent.
        let request = self.server.to_path(Method::GET, "/api/retail/prices");
        let (mut request, mut meters) = (request.query(&[("$filter", filter)]), Vec::new());
        for _ in 0..MOST_PAGES {
            let page: Page = Reply::to(request).await?.successful()?.json()?;
            meters.extend(page.items.into_iter().filter(Meter::is_for_a_vm));
            let Some(link) = page.next_page_link.filter(|link| !link.is_empty()) else {
                return Ok(meters);
            };
            let link = Url::parse(&link).map_err(|error| ArmError::unavailable(&error))?;
            request = self.server.request(Method::GET, &link);
        }
        Err(ArmError::new(ErrorKind::Unavailable, "the price list has too many pages"))
    }
}

impl Meter {
    /// The same size is also sold through Batch and Cloud Services, and is free until it is released.
    fn is_for_a_vm(&self) -> bool {
        self.retail_price > 0.0
            && self.unit_of_measure == "1 Hour"
            && !self.sku_name.ends_with(" Low Priority")
            && !self.product_name.replace(' ', "").contains("CloudServices")
    }

    fn is_spot(&self) -> bool {
        self.sku_name.ends_with(" Spot")
    }

    fn is_windows(&self) -> bool {
        self.product_name.split(' ').any(|word| matches!(word, "Windows" | "Win"))
    }

    fn is_in_force(&self, now: Timestamp) -> bool {
        self.effective_start_date.is_none_or(|start| start <= now)
            && self.effective_end_date.is_none_or(|end| now <= end)
    }
}
