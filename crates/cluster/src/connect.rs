//! Finds the API server and the credentials for it.

use std::env;
use std::path::{Path, PathBuf};
use std::time::Duration;

use http::header::USER_AGENT;
use http::{HeaderValue, Uri};
use kube::Config;
use kube::client::{AuthError, ConfigExt};
use kube::config::{Kubeconfig, KubeconfigError};

/// How to reach the API server.
#[derive(Debug, Clone)]
pub struct Connection {
    /// A kubeconfig file. Without one, the pod's own service account is used.
    pub kubeconfig: Option<PathBuf>,
    /// Further files, which add to that one as those of `$KUBECONFIG` do.
    pub more_kubeconfigs: Vec<PathBuf>,
    /// The context to use, in place of the kubeconfig's current one.
    pub context: Option<String>,
    /// The server's URL, in place of the one that comes with the credentials.
    pub server: Option<String>,
    /// The `User-Agent` of every request.
    pub user_agent: String,
    /// Calls a second. Zero or less means no limit. Watches and the lease do not count.
    pub qps: f64,
    /// Calls that may be made at once after a quiet spell.
    pub burst: u32,
    /// Whether to ask for pods and nodes as protobuf.
    pub protobuf: bool,
    /// How long one call may take. The limits on lists and on silent watches are multiples of it.
    pub timeout: Duration,
}

impl Default for Connection {
    fn default() -> Self {
        Self {
            kubeconfig: None,
            more_kubeconfigs: Vec::new(),
            context: None,
            server: None,
            user_agent: "cluster-autoscaler".to_owned(),
            qps: 5.0,
            burst: 10,
            protobuf: true,
            timeout: Duration::from_secs(30),
        }
    }
}

/// The connection's settings are wrong. No message quotes a credential.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectError {
    /// The kubeconfig is missing, malformed or incomplete.
    #[error("cannot use the kubeconfig {path:?}: {cause}; point --kubeconfig at a valid one")]
    Kubeconfig {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        cause: String,
    },
    /// There is neither a kubeconfig nor a service account.
    #[error(
        "found no service account ({0}); outside a cluster pass --kubeconfig=FILE, \
         and inside one mount the service account's token"
    )]
    NotInCluster(String),
    /// A context was named, and there is no kubeconfig.
    #[error("--context needs a kubeconfig; name one with --kubeconfig=FILE")]
    NoKubeconfig,
    /// The kubeconfig lacks the context. The second field lists those that it has.
    #[error("the kubeconfig has no context {0:?}; give --context one of {1:?}")]
    Context(String, String),
    /// The server's URL is not one.
    #[error("--kubernetes must be an http or https URL, such as https://api.example:6443")]
    Server,
    /// The user agent cannot be sent in a header.
    #[error("--user-agent holds a control character; use printable text")]
    UserAgent,
    /// The certificates or credentials do not work.
    #[error("cannot set up the Kubernetes client: {0}; check its certificates and credentials")]
    Client(String),
}

impl Connection {
    /// Unless a kubeconfig or a server is named, takes kubectl's: the files of `$KUBECONFIG` that
    /// exist, or else `~/.kube/config`. The autoscaler itself never does, so that it cannot start
    /// on whichever cluster a shell points at.
    pub fn follow_kubectl(&mut self) {
        if self.kubeconfig.is_some() || self.server.is_some() {
            return;
        }
        let listed = env::var_os("KUBECONFIG").filter(|list| !list.is_empty());
        let listed: Vec<PathBuf> = listed.iter().flat_map(env::split_paths).collect();
        let home = env::var_os("HOME").map(|home| Path::new(&home).join(".kube/config"));
        let files = listed.iter().chain(home.iter().filter(|_| listed.is_empty()));
        let mut existing = files.filter(|file| file.exists()).cloned();
        // If none of the list exists, the error names its first. `$KUBECONFIG:FILE` can leave an
        // empty entry in front.
        let first = listed.iter().find(|file| !file.as_os_str().is_empty());
        self.kubeconfig = existing.next().or(first.cloned());
        self.more_kubeconfigs = existing.collect();
    }

    /// The namespace that the context names, if any.
    pub fn context_namespace(&self) -> Option<String> {
        let file = self.merged(self.kubeconfig.as_ref()?).ok()?;
        let current = file.current_context?;
        file.contexts.into_iter().find(|it| it.name == current)?.context?.namespace
    }

    /// Validates the settings and the kubeconfig, if one is named. It connects to nothing and runs
    /// no credential plugin.
    pub fn check(&self) -> Result<(), ConnectError> {
        self.server_url()?;
        self.user_agent()?;
        let Some(path) = self.first_kubeconfig()? else { return Ok(()) };
        let config = self.read_kubeconfig(path)?;
        if config.auth_info.exec.is_none() && config.cluster_url.scheme_str() == Some("https") {
            config.rustls_client_config().map_err(|error| ConnectError::Kubeconfig {
                path: path.to_owned(),
                cause: error.to_string(),
            })?;
        }
        Ok(())
    }

    /// A client that retries nothing, and has no rate limit and no timeout on calls.
    pub fn client(&self) -> Result<kube::Client, ConnectError> {
        let server = self.server_url()?;
        let mut config = match self.first_kubeconfig()? {
            Some(path) => self.read_kubeconfig(path)?,
            None => match (Config::incluster(), &server) {
                (Ok(config), _) => config,
                (Err(_), Some(server)) => Config::new(server.clone()),
                (Err(error), None) => return Err(ConnectError::NotInCluster(error.to_string())),
            },
        };
        if let Some(server) = server {
            config.cluster_url = server;
        }
        // A budget's refusal of an eviction is a 429, which kube would retry unasked.
        config.default_retry = false;
        config.connect_timeout = Some(self.timeout / 3);
        config.headers.push((USER_AGENT, self.user_agent()?));
        kube::Client::try_from(config).map_err(|error| match error {
            // The plugin's output, which may be a credential, is part of kube's message.
            kube::Error::Auth(AuthError::AuthExecRun { .. } | AuthError::AuthExecParse(_)) => {
                ConnectError::Client("the credential plugin failed".to_owned())
            }
            error => ConnectError::Client(error.to_string()),
        })
    }

    fn first_kubeconfig(&self) -> Result<Option<&Path>, ConnectError> {
        match (&self.kubeconfig, &self.context) {
            (None, Some(_)) => Err(ConnectError::NoKubeconfig),
            (path, _) => Ok(path.as_deref()),
        }
    }

    /// All the files as one, whose current context is the chosen one.
    fn merged(&self, first: &Path) -> Result<Kubeconfig, ConnectError> {
        let mut merged = Kubeconfig { current_context: self.context.clone(), ..Default::default() };
        for path in std::iter::once(first).chain(self.more_kubeconfigs.iter().map(PathBuf::as_path))
        {
            // kubectl writes an empty name for none, and then takes the next file's.
            merged.current_context.take_if(|name| name.is_empty());
            let next = Kubeconfig::read_from(path).and_then(|next| merged.merge(next));
            merged = next.map_err(|error| unusable(path, error))?;
        }
        Ok(merged)
    }

    fn read_kubeconfig(&self, path: &Path) -> Result<Config, ConnectError> {
        let invalid = |cause| ConnectError::Kubeconfig { path: path.to_owned(), cause };
        let file = self.merged(path)?;
        let names: Vec<&str> = file.contexts.iter().map(|it| it.name.as_str()).collect();
        if let Some(context) = self.context.as_deref().filter(|it| !names.contains(it)) {
            return Err(ConnectError::Context(context.to_owned(), names.join(", ")));
        }
        let config = Config::try_from(file).map_err(|error| unusable(path, error))?;
        if !is_web(&config.cluster_url) {
            return Err(invalid("its server is not an http or https URL".to_owned()));
        }
        Ok(config)
    }

    fn server_url(&self) -> Result<Option<Uri>, ConnectError> {
        let parse = |text: &String| text.parse().ok().filter(is_web).ok_or(ConnectError::Server);
        self.server.as_ref().map(parse).transpose()
    }

    fn user_agent(&self) -> Result<HeaderValue, ConnectError> {
        HeaderValue::from_str(&self.user_agent).map_err(|_| ConnectError::UserAgent)
    }
}

fn is_web(url: &Uri) -> bool {
    matches!(url.scheme_str(), Some("http" | "https")) && url.host().is_some()
}

fn unusable(path: &Path, error: KubeconfigError) -> ConnectError {
    let cause = match error {
        KubeconfigError::ReadConfig(error, _) => error.to_string(),
        // The parser's own message quotes the lines around the fault, tokens and all.
        KubeconfigError::Parse(error) => match error.location() {
            Some(at) => format!("it is not a kubeconfig in YAML (line {})", at.line()),
            None => "it is not a kubeconfig in YAML".to_owned(),
        },
        error => error.to_string(),
    };
    ConnectError::Kubeconfig { path: path.to_owned(), cause }
}
