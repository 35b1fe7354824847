//! The SDK's clients, and the one way that calls are sent.

use std::error::Error;

use aws_config::Region;
use aws_config::retry::RetryConfig;
use aws_sdk_autoscaling::config::http::HttpResponse;
use aws_sdk_autoscaling::error::{ProvideErrorMetadata, SdkError};
use bellows_core::provider::{Environment, ErrorKind, ProviderError};
use tracing::Dispatch;
use tracing::instrument::WithSubscriber;

use crate::cache::Warnings;
use crate::config::Config;
use crate::shared_config;

/// Codes that mean "not now", whatever the HTTP status: `Throttling` is a 400, and
/// `ResourceContention` a 500.
const THROTTLING: [&str; 5] = [
    "Throttling",
    "ThrottlingException",
    "TooManyRequestsException",
    "RequestLimitExceeded",
    "ResourceContention",
];

/// Where an instance requires IMDSv2, its answers do not reach a pod otherwise.
const METADATA_ADVICE: &str =
    "to use instance metadata from a pod, set the instance's HttpPutResponseHopLimit to 2";

const NO_SSO: &str = "the AWS profile uses SSO, which Bellows cannot sign in with: set the variables \
                      that `aws configure export-credentials --format env` prints";

pub(crate) struct Sdk {
    pub region: String,
    pub attempts: u32,
    pub autoscaling: aws_sdk_autoscaling::Client,
    /// Never retries by itself: a write has no idempotency token, and rests on a read that grows old.
    pub writer: aws_sdk_autoscaling::Client,
    pub ec2: aws_sdk_ec2::Client,
    pub eks: aws_sdk_eks::Client,
    /// Or why the Pricing API is not asked.
    pub pricing: Result<aws_sdk_pricing::Client, ProviderError>,
    pub sqs: aws_sdk_sqs::Client,
    pub warnings: Warnings,
}

impl Sdk {
    pub async fn new(config: &Config, env: &Environment) -> Result<Self, ProviderError> {
        let shared = shared_config::load(config, env).with_subscriber(Dispatch::none()).await?;
        let region = shared.region().map(Region::to_string).ok_or_else(|| {
            ProviderError::config(format!(
                "the AWS region is unknown: set AWS_REGION, or, {METADATA_ADVICE}"
            ))
        })?;
        let override_of = |service: &str| {
            let mut overrides = config.overrides.iter();
            overrides.find(|it| it.service == service && it.region.eq_ignore_ascii_case(&region))
        };
        macro_rules! configure {
            ($sdk:ident, $service:literal) => {{
                let mut builder = $sdk::config::Builder::from(&shared);
                if let Some(other) = override_of($service) {
                    let signing_region = Region::new(other.signing_region.clone());
                    builder = builder.endpoint_url(&other.url).region(signing_region);
                }
                builder
            }};
        }
        let autoscaling = configure!(aws_sdk_autoscaling, "autoscaling");
        let writer = autoscaling.clone().retry_config(RetryConfig::disabled());
        let pricing = configure!(aws_sdk_pricing, "pricing");
        let pricing = if override_of("pricing").is_some() {
            Ok(pricing)
        } else if override_of("autoscaling").or(override_of("ec2")).is_some() {
            // Such an account may not be AWS's, or may be meant to stay off the internet.
            Err(ProviderError::refused(
                "the Pricing API is not called, because --cloud-config overrides other endpoints: \
                 add a ServiceOverride for pricing",
            ))
        } else {
            api_region(&region).map(|name| pricing.region(Region::new(name.to_owned())))
        };
        Ok(Self {
            pricing: pricing.map(|it| aws_sdk_pricing::Client::from_conf(it.build())),
            sqs: aws_sdk_sqs::Client::from_conf(configure!(aws_sdk_sqs, "sqs").build()),
            warnings: Warnings::default(),
            attempts: config.attempts,
            autoscaling: aws_sdk_autoscaling::Client::from_conf(autoscaling.build()),
            writer: aws_sdk_autoscaling::Client::from_conf(writer.build()),
            ec2: aws_sdk_ec2::Client::from_conf(configure!(aws_sdk_ec2, "ec2").build()),
            eks: aws_sdk_eks::Client::from_conf(configure!(aws_sdk_eks, "eks").build()),
            region,
        })
    }
}

/// Makes a call. `action` is its name in IAM, and `subject` what it is about.
///
/// The SDK traces whole requests and replies, session tokens included, so it runs with no
/// subscriber: no log filter can show them.
pub(crate) async fn send<T, E>(
    action: &str,
    subject: &str,
    call: impl Future<Output = Result<T, SdkError<E, HttpResponse>>>,
) -> Result<T, ProviderError>
where
    E: Error + ProvideErrorMetadata + 'static,
{
    tracing::debug!(action, subject, "calling AWS");
    Box::pin(call).with_subscriber(Dispatch::none()).await.map_err(|error| {
        let (kind, cause) = explain(&error);
        ProviderError::new(kind, format!("{action} for {subject} failed: {cause}"))
    })
}

/// Whether a call that [`send`] made was answered with this code.
pub(crate) fn has_code(error: &ProviderError, code: &str) -> bool {
    error.message.contains(&format!(" failed: {code}: "))
}

/// Whether Auto Scaling said that the role lacks the right.
pub(crate) fn is_denied(error: &ProviderError) -> bool {
    has_code(error, "AccessDenied")
}

fn explain<E>(error: &SdkError<E, HttpResponse>) -> (ErrorKind, String)
where
    E: Error + ProvideErrorMetadata + 'static,
{
    let (Some(code), Some(reply)) = (error.code(), error.raw_response()) else {
        let mut cause = causes(error);
        if cause.contains("cargo feature(s) enabled: sso") {
            return (ErrorKind::Unavailable, NO_SSO.to_owned());
        }
        let is_about_signing_in = cause.contains("credential") || cause.contains("identity");
        if error.raw_response().is_none() && is_about_signing_in {
            cause += &format!(". Give the pod an IAM role, or, {METADATA_ADVICE}");
        }
        return (ErrorKind::Unavailable, cause);
    };
    let kind = match reply.status().as_u16() {
        _ if THROTTLING.contains(&code) => ErrorKind::Throttled,
        408 => ErrorKind::Unavailable,
        400..500 => ErrorKind::Refused,
        _ => ErrorKind::Unavailable,
    };
    (kind, format!("{code}: {}", public_message(error.message().unwrap_or_default())))
}

/// A complaint about a signature goes on to quote the request, with its session token.
fn public_message(message: &str) -> &str {
    message.split("The Canonical String").next().unwrap_or_default().trim()
}

/// Uses `Display` alone, since the SDK's `Debug` shows raw replies.
fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    let causes: Vec<_> = chain.map(ToString::to_string).collect();
    public_message(&causes.join(": ")).to_owned()
}

/// Gathers a listing. Only the lack of a token ends it: a short or empty page may have one.
pub(crate) async fn pages<T, F>(
    mut page: impl FnMut(Option<String>) -> F,
) -> Result<Vec<T>, ProviderError>
where
    F: Future<Output = Result<(Option<Vec<T>>, Option<String>), ProviderError>>,
{
    let (mut all, mut token) = (Vec::new(), None);
    loop {
        let (items, next) = page(token.clone()).await?;
        all.extend(items.unwrap_or_default());
        match next.filter(|next| !next.is_empty()) {
            None => return Ok(all),
            next if next == token => {
                return Err(ProviderError::unavailable("AWS sent the same page of a list twice"));
            }
            next => token = next,
        }
    }
}

/// The region of the nearest endpoint. Few regions have one, and each serves its whole partition.
fn api_region(region: &str) -> Result<&str, ProviderError> {
    Ok(match region.split('-').collect::<Vec<_>>()[..] {
        [_, "gov", ..] => return Err(ProviderError::refused("GovCloud has no Pricing API")),
        [_, partition, ..] if partition.starts_with("iso") => region,
        ["eusc", ..] => "eusc-de-east-1",
        ["cn", ..] => "cn-northwest-1",
        ["ap", ..] => "ap-south-1",
        ["eu", ..] => "eu-central-1",
        _ => "us-east-1",
    })
}

#[cfg(test)]
mod tests {
    use super::api_region;

    #[test]
    fn each_partition_has_its_own_endpoint() {
        for (region, expected) in [
            ("sa-east-1", Some("us-east-1")),
            ("eu-west-1", Some("eu-central-1")),
            ("ap-northeast-1", Some("ap-south-1")),
            ("cn-north-1", Some("cn-northwest-1")),
            ("eu-isoe-west-1", Some("eu-isoe-west-1")),
            ("us-gov-west-1", None),
        ] {
            assert_eq!(api_region(region).ok(), expected, "{region}");
        }
    }
}
