//! Prices, on demand and spot.

use std::time::Duration;

use bellows_core::provider::{Provider, ProviderFactory, ProviderSettings};
use bellows_provider_aws::Factory;
use bellows_testkit::fake_server::skip_time;
use bellows_testkit::{capture_logs, wait_until};

use crate::fake::{Fake, PRODUCTS, SPOT_HISTORY, json_error, mixed_policy};
use crate::support::{ENVIRONMENT, TEMPLATE_TAG, build, overrides, settings};

const SPOT: &str = "<instanceMarketOptions><marketType>spot</marketType></instanceMarketOptions>";

/// In hundredths of a cent.
async fn known_price(provider: &Provider, group: &str) -> Option<u32> {
    let node = provider.cloud.template(&group.into()).await.unwrap().unwrap().node;
    let price = provider.cloud.hourly_price(&group.into(), &node).await.unwrap();
    price.map(|price| (price * 10_000.0).round() as u32)
}

async fn price(provider: &Provider) -> u32 {
    wait_until("a price", async || Ok(known_price(provider, "web").await.is_some())).await.unwrap();
    known_price(provider, "web").await.unwrap()
}

#[tokio::test]
async fn on_demand_goes_by_type_system_and_place() {
    let (fake, provider) = Fake::with_web(0).await;
    assert_eq!(price(&provider).await, 960);
    assert!(fake.calls(SPOT_HISTORY).is_empty());

    fake.web().zones = vec!["us-east-1-bos-1a"];
    assert_eq!(price(&provider).await, 1200, "a Local Zone");
    fake.web().zones = vec!["us-east-1b"];
    fake.web().tag(&format!("{TEMPLATE_TAG}/label/kubernetes.io/os"), "windows");
    assert_eq!(price(&provider).await, 1920, "Windows, with its licence");

    let (fake, provider) = Fake::with_web(0).await;
    fake.web().extra = mixed_policy(&["m5.metal"], "");
    assert_eq!(price(&provider).await, 46_000, "metal that is listed only as dedicated");
}

#[tokio::test]
async fn spot_is_the_price_in_force_in_the_groups_zones() {
    let (fake, provider) = Fake::with_web(0).await;
    fake.web().template.data = SPOT.to_owned();
    assert_eq!(price(&provider).await, 300);
    fake.web().zones.push("us-east-1b");
    assert_eq!(price(&provider).await, 400);
    fake.web().zones.pop();
    fake.web().tag(&format!("{TEMPLATE_TAG}/label/kubernetes.io/os"), "windows");
    assert_eq!(price(&provider).await, 1200);
    assert!(fake.calls(PRODUCTS).is_empty());
}

#[tokio::test]
async fn a_mixed_policy_is_priced_as_it_launches() {
    let (fake, provider) = Fake::with_web(2).await;
    let above_base = |percent| {
        format!(
            "<OnDemandPercentageAboveBaseCapacity>{percent}</OnDemandPercentageAboveBaseCapacity>"
        )
    };
    let base =
        |size| format!("<OnDemandBaseCapacity>{size}</OnDemandBaseCapacity>{}", above_base(0));
    let cheapest = "<OnDemandAllocationStrategy>lowest-price</OnDemandAllocationStrategy>";
    for (distribution, expected) in [
        (String::new(), 1130),
        (cheapest.to_owned(), 860),
        (above_base(0), 350),
        (above_base(50), 740),
        (base(3), 1130),
        (base(2), 350),
    ] {
        fake.web().extra = mixed_policy(&["m5d.large", "m5.large", "m5a.large"], &distribution);
        assert_eq!(price(&provider).await, expected, "{distribution}");
    }
    assert_eq!(fake.calls(PRODUCTS).len(), 3, "six rows are three pages, which are read once");
}

#[tokio::test]
async fn what_has_no_list_price_gets_none() {
    let (fake, provider) = Fake::with_web(0).await;
    fake.account().create("block", 0, 0, 9).template.data = SPOT.replace("spot", "capacity-block");
    fake.account().create("novel", 0, 0, 9).extra = mixed_policy(&["m99.large"], "");
    fake.account().create("far", 0, 0, 9).zones = vec!["us-east-1-mia-1a"];
    price(&provider).await;
    let provider = fake.connect(&["0:9:web", "0:9:block", "0:9:novel", "0:9:far"]).await;
    for _ in 0..2 {
        for group in ["block", "novel", "far"] {
            assert_eq!(known_price(&provider, group).await, None, "{group}");
        }
        price(&provider).await;
    }
}

#[tokio::test]
async fn a_throttled_page_is_asked_for_again() {
    let (fake, _) = Fake::with_web(0).await;
    let env = ENVIRONMENT.into_iter().chain([("AWS_MAX_ATTEMPTS", "2")]).collect();
    let provider = build(&fake.url, ProviderSettings { env, ..settings(&["0:10:web"]) }).await;
    fake.on_next(PRODUCTS, |_, _| Some(json_error(400, "ThrottlingException")));
    assert_eq!(price(&provider).await, 960);
    assert_eq!(fake.calls(PRODUCTS).len(), 2);
}

#[tokio::test]
async fn a_price_outlasts_a_failure_and_is_then_renewed() {
    let (fake, provider) = Fake::with_web(0).await;
    assert_eq!(price(&provider).await, 960);
    fake.account().prices.on_demand = vec![("m5.large", 0.2)];
    fake.on_next(PRODUCTS, |_, _| Some(json_error(400, "ExpiredNextTokenException")));
    skip_time(Duration::from_secs(13 * 3600)).await;
    let renewed = async || {
        let price = known_price(&provider, "web").await;
        assert!(matches!(price, Some(960 | 2000)), "{price:?}");
        skip_time(Duration::from_secs(9)).await;
        Ok(price == Some(2000))
    };
    wait_until("the new price", renewed).await.unwrap();
    assert!(fake.calls(PRODUCTS).len() >= 3);
}

#[tokio::test]
async fn without_the_right_there_is_no_price_and_one_warning() {
    let (fake, _) = Fake::with_web(0).await;
    fake.account().create("other", 0, 0, 9).extra = mixed_policy(&["m5a.large"], "");
    fake.account().denied.push(PRODUCTS);
    let provider = fake.connect(&["0:9:web", "0:9:other"]).await;
    let log = capture_logs(async {
        let refused = async || {
            assert_eq!(known_price(&provider, "web").await, None);
            assert_eq!(known_price(&provider, "other").await, None);
            Ok(fake.calls(PRODUCTS).len() == 2)
        };
        wait_until("both calls", refused).await.unwrap();
        for _ in 0..3 {
            assert_eq!(known_price(&provider, "web").await, None);
        }
    });
    let log = log.await;
    let warnings: Vec<_> = log.lines().filter(|line| line.contains("WARN")).collect();
    assert!(matches!(warnings[..], [only] if only.contains("pricing:GetProducts")), "{warnings:?}");
    assert_eq!(fake.calls(PRODUCTS).len(), 2);
}

#[tokio::test]
async fn an_endpoint_that_never_answers_gives_no_price() {
    let (fake, provider) = Fake::with_web(0).await;
    fake.on_next(PRODUCTS, |_, _| None);
    let asked = async || {
        assert_eq!(known_price(&provider, "web").await, None);
        Ok(!fake.calls(PRODUCTS).is_empty())
    };
    wait_until("the call", asked).await.unwrap();
    assert_eq!(known_price(&provider, "web").await, None);
    assert_eq!(fake.calls(PRODUCTS).len(), 1, "one load at a time");
}

#[tokio::test]
async fn an_account_at_other_endpoints_does_not_ask_the_public_price_list() {
    let (fake, _) = Fake::with_web(0).await;
    let file = overrides(&fake.url, &["autoscaling", "ec2"]);
    // Were the price list asked all the same, the call would end at the fake.
    let env = ENVIRONMENT.into_iter().chain([("HTTPS_PROXY", fake.url.as_str())]).collect();
    let cloud_config = Some(file.path().into());
    let settings = ProviderSettings { cloud_config, env, ..settings(&["0:9:web"]) };
    let checks = Factory.build(&settings).await.unwrap().cloud.check_access(<_>::default()).await;
    let check = checks.into_iter().find(|check| check.right == "pricing:GetProducts").unwrap();
    assert!(check.result.unwrap_err().message.contains("add a ServiceOverride for pricing"));
}
