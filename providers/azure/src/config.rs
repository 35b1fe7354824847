//! `azure.json` and the environment variables that override it.
//!
//! What is missing is no error here, because a chart supplies the environment only at run time.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use azure_core::credentials::Secret;
use bellows_core::provider::{Environment, ProviderError, ProviderSettings, parse_bool};
use serde_json::Value;
use url::{Host, Url};

const METADATA_SERVICE: &str = "http://169.254.169.254";

/// Each cloud's name, Resource Manager and sign-in host.
const CLOUDS: [(&str, &str, &str); 4] = [
    ("AzurePublicCloud", "management.azure.com", "login.microsoftonline.com"),
    ("AzureChinaCloud", "management.chinacloudapi.cn", "login.chinacloudapi.cn"),
    ("AzureUSGovernmentCloud", "management.usgovcloudapi.net", "login.microsoftonline.us"),
    ("AzureUSGovernment", "management.usgovcloudapi.net", "login.microsoftonline.us"),
];

pub struct Config {
    pub endpoints: Endpoints,
    pub subscription: Option<String>,
    pub resource_group: Option<String>,
    pub tenant: Option<String>,
    pub client: Option<String>,
    pub sign_in: Option<SignIn>,
    pub behavior: Behavior,
}

pub struct Endpoints {
    pub resource_manager: Url,
    pub authority: Url,
    pub metadata: Url,
    /// The cloud's own, even when `resource_manager` is a proxy.
    pub token_scope: String,
}

pub enum SignIn {
    Workload { token_file: Option<PathBuf> },
    Managed { user_assigned: Option<String> },
    Secret(Secret),
}

#[derive(Clone, Copy)]
pub struct Behavior {
    pub set_ttl: Duration,
    pub spot_set_ttl: Duration,
    pub vm_ttl: Duration,
    pub flexible: bool,
    pub etag: bool,
    pub force_delete: bool,
    pub fast_delete: bool,
}

impl Config {
    pub fn load(settings: &ProviderSettings) -> Result<Self, ProviderError> {
        let source = Source::read(settings)?;
        let vm_type = source.text(&["vmType"], &["ARM_VM_TYPE"]);
        if let Some(other) = vm_type.filter(|kind| !kind.eq_ignore_ascii_case("vmss")) {
            return Err(ProviderError::config(format!(
                "vmType (ARM_VM_TYPE) is {other:?}, but only scale sets are supported: set it to vmss"
            )));
        }
        Ok(Self {
            endpoints: source.endpoints()?,
            subscription: source.name("subscriptionId", "ARM_SUBSCRIPTION_ID")?,
            resource_group: source.name("resourceGroup", "ARM_RESOURCE_GROUP")?,
            tenant: source.text(&["tenantId"], &["AZURE_TENANT_ID", "ARM_TENANT_ID"]),
            client: source.text(&["aadClientId"], &["AZURE_CLIENT_ID", "ARM_CLIENT_ID"]),
            sign_in: source.sign_in()?,
            behavior: source.behavior()?,
        })
    }
}

/// Whether the text can stand as one segment of a URL's path.
pub fn is_plain_name(text: &str) -> bool {
    !text.is_empty()
        && !text.ends_with('.')
        && text.chars().all(|c| c.is_alphanumeric() || "-_.()".contains(c))
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        Some(Host::Domain(name)) => name == "localhost",
        None => false,
    }
}

struct Source<'a> {
    /// By lower-case key: the Go programs that share this file ignore case.
    file: BTreeMap<String, Value>,
    env: &'a Environment,
}

impl<'a> Source<'a> {
    fn read(settings: &'a ProviderSettings) -> Result<Self, ProviderError> {
        let mut file = BTreeMap::new();
        if let Some(path) = &settings.cloud_config {
            let bad = |why: &dyn std::fmt::Display| {
                ProviderError::config(format!("--cloud-config {}: {why}", path.display()))
            };
            let source = std::fs::File::open(path).map_err(|error| bad(&error))?;
            let text =
                bellows_files::decode_text("", source).map_err(|error| bad(&error.message))?;
            // Errors from reading into a `Value` quote nothing, and so no secret.
            match serde_json::from_str(&text) {
                Ok(Value::Object(keys)) => {
                    file.extend(keys.into_iter().map(|(key, value)| (key.to_lowercase(), value)));
                }
                Ok(_) => return Err(bad(&"it must be a JSON object, such as azure.json")),
                Err(error) => return Err(bad(&format!("it must be JSON: {error}"))),
            }
        }
        Ok(Self { file, env: &settings.env })
    }

    /// The first variable that is not blank, or else the first such key.
    fn text(&self, keys: &[&str], variables: &[&str]) -> Option<String> {
        let from_env = variables.iter().find_map(|name| self.env.get(name)).map(str::to_owned);
        from_env.or_else(|| {
            keys.iter().find_map(|key| match self.file.get(&key.to_lowercase())? {
                Value::Null => None,
                Value::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
                other => Some(other.to_string()),
            })
        })
    }

    fn parsed<T>(
        &self,
        keys: &[&str],
        variables: &[&str],
        expected: &str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Result<Option<T>, ProviderError> {
        let Some(text) = self.text(keys, variables) else { return Ok(None) };
        parse(&text).map(Some).ok_or_else(|| {
            let names = [keys, variables].concat().join(" or ");
            ProviderError::config(format!("{names} is {text:?}, and must be {expected}"))
        })
    }

    fn name(&self, key: &str, variable: &str) -> Result<Option<String>, ProviderError> {
        let parse = |text: &str| is_plain_name(text).then(|| text.to_owned());
        self.parsed(&[key], &[variable], "made of letters, digits and -_.()", parse)
    }

    fn switch(&self, keys: &[&str], variables: &[&str]) -> Result<bool, ProviderError> {
        Ok(self.parsed(keys, variables, "true or false", parse_bool)?.unwrap_or(false))
    }

    /// Zero means the default, as it does to Cluster Autoscaler.
    fn seconds(
        &self,
        keys: &[&str],
        variables: &[&str],
        default: u32,
    ) -> Result<Duration, ProviderError> {
        let given = self.parsed(keys, variables, "whole seconds", |text| text.parse().ok())?;
        Ok(Duration::from_secs(given.filter(|&seconds| seconds > 0).unwrap_or(default).into()))
    }

    fn endpoints(&self) -> Result<Endpoints, ProviderError> {
        let known = "AzurePublicCloud, AzureChinaCloud or AzureUSGovernmentCloud";
        let find = |name: &str| CLOUDS.into_iter().find(|cloud| cloud.0.eq_ignore_ascii_case(name));
        let (_, manager, authority) =
            self.parsed(&["cloud"], &["ARM_CLOUD"], known, find)?.unwrap_or(CLOUDS[0]);

        let private = "an https URL (or http on the loopback address)";
        let parse_private = |text: &str| {
            let url = Url::parse(text).ok()?;
            (url.scheme() == "https" || url.scheme() == "http" && is_loopback(&url)).then_some(url)
        };
        let parse_any = |text: &str| Url::parse(text).ok().filter(Url::has_host);
        let or_default = |given: Option<Url>, default: &str| match given {
            Some(url) => Ok(url),
            None => Url::parse(default).map_err(|error| ProviderError::config(error.to_string())),
        };
        Ok(Endpoints {
            resource_manager: or_default(
                self.parsed(&["resourceManagerEndpoint"], &[], private, parse_private)?,
                &format!("https://{manager}"),
            )?,
            authority: or_default(
                self.parsed(&[], &["AZURE_AUTHORITY_HOST"], private, parse_private)?,
                &format!("https://{authority}"),
            )?,
            metadata: or_default(
                self.parsed(&[], &["AZURE_POD_IDENTITY_AUTHORITY_HOST"], "a URL", parse_any)?,
                METADATA_SERVICE,
            )?,
            token_scope: format!("https://{manager}/.default"),
        })
    }

    fn sign_in(&self) -> Result<Option<SignIn>, ProviderError> {
        let workload = self.switch(
            &["useWorkloadIdentityExtension", "useFederatedWorkloadIdentityExtension"],
            &[
                "ARM_USE_WORKLOAD_IDENTITY_EXTENSION",
                "ARM_USE_FEDERATED_WORKLOAD_IDENTITY_EXTENSION",
            ],
        )?;
        let managed =
            self.switch(&["useManagedIdentityExtension"], &["ARM_USE_MANAGED_IDENTITY_EXTENSION"])?;
        if workload && managed {
            return Err(ProviderError::config(
                "useManagedIdentityExtension and useWorkloadIdentityExtension are both on: \
                 turn one off",
            ));
        }
        if workload {
            let file = self.text(&["aadFederatedTokenFile"], &["AZURE_FEDERATED_TOKEN_FILE"]);
            return Ok(Some(SignIn::Workload { token_file: file.map(PathBuf::from) }));
        }
        if managed {
            let id = self.text(&["userAssignedIdentityID"], &["ARM_USER_ASSIGNED_IDENTITY_ID"]);
            return Ok(Some(SignIn::Managed { user_assigned: id }));
        }
        let secret = self.text(&["aadClientSecret"], &["ARM_CLIENT_SECRET"]);
        if secret.is_none()
            && self.text(&["aadClientCertPath"], &["ARM_CLIENT_CERT_PATH"]).is_some()
        {
            return Err(ProviderError::config(
                "aadClientCertPath (ARM_CLIENT_CERT_PATH): client certificates are not supported; \
                 use a workload identity, a managed identity or a client secret",
            ));
        }
        Ok(secret.map(|secret| SignIn::Secret(Secret::new(secret))))
    }

    fn behavior(&self) -> Result<Behavior, ProviderError> {
        Ok(Behavior {
            set_ttl: self.seconds(
                &["vmssCacheTTL", "vmssCacheTTLInSeconds"],
                &["AZURE_VMSS_CACHE_TTL", "AZURE_VMSS_CACHE_TTL_IN_SECONDS"],
                60,
            )?,
            spot_set_ttl: self.seconds(
                &["getVmssSizeRefreshPeriod"],
                &["AZURE_GET_VMSS_SIZE_REFRESH_PERIOD"],
                30,
            )?,
            vm_ttl: self.seconds(
                &["vmssVmsCacheTTL", "vmssVirtualMachinesCacheTTLInSeconds"],
                &["AZURE_VMSS_VMS_CACHE_TTL", "AZURE_VMSS_VMS_CACHE_TTL_IN_SECONDS"],
                300,
            )?,
            flexible: self.switch(
                &["enableVmssFlex", "enableVmssFlexNodes"],
                &["AZURE_ENABLE_VMSS_FLEX", "AZURE_ENABLE_VMSS_FLEX_NODES"],
            )?,
            etag: self.switch(&["enableVMSSEtag"], &["AZURE_ENABLE_VMSS_ETAG"])?,
            force_delete: self.switch(&["enableForceDelete"], &["AZURE_ENABLE_FORCE_DELETE"])?,
            fast_delete: self.switch(
                &["enableFastDeleteOnFailedProvisioning"],
                &["AZURE_ENABLE_FAST_DELETE_ON_FAILED_PROVISIONING"],
            )?,
        })
    }
}
