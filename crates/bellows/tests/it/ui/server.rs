//! What the server answers, and to whom.

use anyhow::Result;
use reqwest::Method;

use super::{cluster, serve, write};
use crate::bellows;
use crate::browser::client;

#[tokio::test]
async fn it_answers_only_reads_that_name_its_own_host() -> Result<()> {
    let folder = tempfile::tempdir()?;
    write(folder.path(), &cluster())?;
    let flags = ["-f=cluster.yaml", "--allowed-host=ops.example"];
    let (process, url) = serve(folder.path(), &flags).await?;
    assert!(!process.log().contains("no login"));
    let client = client()?;
    for (method, path, host, status) in [
        (Method::GET, "", "localhost:9000", 200),
        (Method::GET, "status", "[::1]:8086", 200),
        (Method::HEAD, "", "OPS.example", 200),
        (Method::GET, "", "rebound.example", 403),
        (Method::GET, "status", "localhost.rebound.example:8086", 403),
        (Method::GET, "", "127.0.0.1.rebound.example", 403),
        (Method::GET, "cluster.yaml", "localhost", 404),
        (Method::POST, "", "localhost", 405),
        (Method::DELETE, "status", "localhost", 405),
    ] {
        let case = format!("{method} /{path} at {host}");
        let reply =
            client.request(method, format!("{url}{path}")).header("host", host).send().await?;
        assert_eq!(reply.status(), status, "{case}");
        let policy = reply.headers()["content-security-policy"].to_str()?;
        assert!(
            policy.starts_with("default-src 'none';") && !policy.contains("unsafe"),
            "{policy}"
        );
        assert!(policy.ends_with("frame-ancestors 'none'"), "{policy}");
        assert!(status == 200 || !reply.text().await?.contains("web-a-1"), "{case}");
    }

    let taken = format!("--listen={}", url.trim_start_matches("http://").trim_end_matches('/'));
    let error = bellows(&["ui", "-f=absent.yaml", &taken]).unwrap_err();
    assert!(error.contains("choose another --listen"), "{error}");
    Ok(())
}

#[tokio::test]
async fn it_warns_when_other_machines_can_reach_it() -> Result<()> {
    assert!(bellows(&["ui", "--help"]).unwrap().contains("127.0.0.1:8086"));
    let folder = tempfile::tempdir()?;
    write(folder.path(), &cluster())?;
    let (process, _) = serve(folder.path(), &["-f=cluster.yaml", "--listen=0.0.0.0:0"]).await?;
    assert!(process.log().contains("warning: the page has no login"), "{}", process.log());
    Ok(())
}
