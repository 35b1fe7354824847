//! `bellows cost`.

use serde_json::{Value, json};

use crate::dump::{AT, groups, node, of_deployment, owned, pod, text};
use crate::inspect::{document, printed, run};
use crate::recorded;

const WAYS: [&str; 4] = ["namespace", "workload", "group", "label=app"];

fn cost(by: &str, objects: &[Value]) -> Value {
    document(&format!("cost -f - {AT} --by {by}"), text(objects))
}

/// Each part's name and cost, and then what is idle.
fn figures(cost: &Value) -> Value {
    let parts = cost["parts"].as_array().unwrap().iter();
    let parts = parts.map(|part| json!([part["name"], part["hourly"]]));
    parts.chain([cost["idle"]["hourly"].clone()]).collect()
}

/// Each pod asks for the same share of its node's CPU and memory.
fn shop() -> Vec<Value> {
    let mut finished = pod("data/done", "a", "4", "16Gi");
    finished["status"]["phase"] = json!("Succeeded");
    let mut mirror = pod("kube-system/proxy-b", "b", "250m", "1Gi");
    mirror["metadata"]["annotations"] = json!({"kubernetes.io/config.mirror": "x"});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job",
        "metadata": {"name": "by-hand", "namespace": "data", "uid": "j"}});
    vec![
        groups(json!([{"name": "main", "price": 0.4}, {"name": "spare"}])),
        node("a", "main", 4, 16),
        node("b", "main", 4, 16),
        node("c", "spare", 2, 8),
        node("outside", "none", 4, 16),
        of_deployment(pod("shop/web-1", "a", "1", "4Gi"), "web"),
        of_deployment(pod("shop/web-2", "b", "1", "4Gi"), "web"),
        of_deployment(pod("shop/web-3", "outside", "1", "4Gi"), "web"),
        of_deployment(pod("shop/web-4", "", "1", "4Gi"), "web"),
        owned(pod("kube-system/logs-a", "a", "500m", "2Gi"), "apps/v1", "DaemonSet", "logs"),
        owned(pod("data/report-1", "b", "1", "4Gi"), "batch/v1", "Job", "report-31555440"),
        owned(pod("data/report-2", "b", "500m", "2Gi"), "batch/v1", "Job", "by-hand"),
        owned(job, "batch/v1", "CronJob", "report"),
        owned(pod("data/dated", "a", "0", "0"), "batch/v1", "Job", "backup-20291231"),
        pod("data/notebook", "c", "1", "4Gi"),
        finished,
        mirror,
    ]
}

#[test]
fn the_output_is_as_recorded() {
    let show = |flags: &str| printed(&format!("cost -f - {AT} {flags}"), text(&shop()));
    for by in WAYS {
        let name = by.split('=').next().unwrap();
        recorded(&format!("cost/by-{name}.txt"), &show(&format!("--by={by}")));
    }
    recorded("cost/by-workload.csv", &show("--by=workload -o csv"));
    recorded("cost/by-namespace.json", &show("-o json"));
}

#[test]
fn a_pod_pays_for_its_share_under_its_topmost_owner() {
    let expected = json!([
        ["web", 0.2],
        ["report", 0.15],
        ["notebook", 0.051],
        ["logs", 0.05],
        ["proxy", 0.025],
        ["backup-20291231", 0.0],
        0.4259
    ]);
    assert_eq!(figures(&cost("workload", &shop())), expected);
}

#[test]
fn the_parts_add_up_to_the_bill_of_the_plan() {
    let mut objects = vec![groups(json!([{"name": "p0", "price": 0.0777}, {"name": "p1"}]))];
    for index in 0..7 {
        let name = format!("n{index}");
        // Some are not of their group's machine type.
        objects.push(node(&name, &format!("p{}", index % 2), 3 + index / 5, 7));
        objects.extend((0..31).map(|it| {
            let pod = pod(&format!("t{}/p{index}-{it}", it % 13), &name, "37m", "101Mi");
            of_deployment(pod, &format!("w{it}"))
        }));
    }
    let bill = document(&format!("plan -f - {AT}"), text(&objects))["cost"]["now"].take();
    let units = |amount: &Value| (amount.as_f64().unwrap() * 1e4).round();
    let sum = |list: &Value| list.as_array().unwrap().iter().map(|it| units(&it["hourly"])).sum();
    for by in WAYS {
        let cost = cost(by, &objects);
        let (parts, idle): (f64, f64) = (sum(&cost["parts"]), sum(&cost["idle"]["groups"]));
        assert_eq!((&cost["hourly"], idle), (&bill, units(&cost["idle"]["hourly"])), "{by}");
        assert_eq!([parts + idle, sum(&cost["prices"])], [units(&bill); 2], "{by}");
    }
}

#[test]
fn an_overcommitted_node_costs_no_more_than_its_price() {
    let objects = [
        groups(json!([{"name": "main", "price": 0.3}])),
        node("a", "main", 4, 16),
        pod("large/a", "a", "8", "32Gi"),
        pod("small/a", "a", "4", "16Gi"),
    ];
    let expected = json!([["large", 0.2], ["small", 0.1], 0.0]);
    assert_eq!(figures(&cost("namespace", &objects)), expected);
}

#[test]
fn whoever_holds_an_accelerator_pays_for_it() {
    // At list prices, the CPU and memory come to 0.2038 and two GPUs to 1.4.
    for (resource, share) in [("nvidia.com/gpu", 0.4365), ("google.com/tpu", 0.25)] {
        let (mut node, mut pod) = (node("a", "main", 4, 16), pod("ml/train", "a", "0", "0"));
        node["status"]["capacity"][resource] = json!("2");
        node["status"]["capacity"]["hugepages-2Mi"] = json!("1Gi");
        pod["spec"]["containers"][0]["resources"]["requests"][resource] = json!("1");
        let cost = cost("namespace", &[groups(json!([{"name": "main", "price": 1}])), node, pod]);
        assert_eq!(cost["parts"][0]["hourly"], share, "{resource}");
    }
    // One core, and one of two GPUs by a resource claim.
    let claimed = document("cost -f ../devices.yaml", "");
    assert_eq!(claimed["parts"][0]["hourly"], 0.7332);
}

#[test]
fn names_stay_text_in_a_spreadsheet_and_a_terminal() {
    let mut objects = vec![groups(json!([{"name": "main", "price": 1}])), node("a", "main", 4, 16)];
    for (index, team) in ["=1+1", " @SUM(A1)", "a,\"b\";-2", "\t+1\u{1b}[2J\n"].iter().enumerate() {
        objects.push(pod(&format!("shop/p{index}"), "a", "1", "4Gi"));
        objects.last_mut().unwrap()["metadata"]["labels"] = json!({"team": team});
    }
    let show = |output| printed(&format!("cost -f - --by=label=team -o {output}"), text(&objects));
    let csv = show("csv");
    for cell in ["'=1+1", "' @SUM(A1)", r#""a,""b"";'-2""#, r"\t+1\u{1b}[2J\n"] {
        assert!(csv.contains(&format!("\nrequested,,,{cell},1,0.2500,false\n")), "{cell}: {csv}");
    }
    assert!(!show("text").contains('\u{1b}'));
}

#[test]
fn mistakes_are_named_and_a_snapshot_is_read_with_its_flags() {
    for (flag, fix) in [("--by=team", "or label=KEY"), ("--by=label=", "KEY"), ("-o=xml", "csv")] {
        let output = run(&format!("cost -f cluster.yaml {flag}"), "");
        assert!(!output.status.success() && String::from_utf8_lossy(&output.stderr).contains(fix));
    }
    assert!(cost("label=ap", &shop())["notes"].to_string().contains(r#"did you mean \"app\""#));
    assert_eq!(figures(&cost("group", &[node("a", "none", 4, 16)])), json!([0.0]));
    let snapshot = printed(&format!("snapshot -f - {AT} --consolidation"), text(&shop()));
    assert_eq!(document("cost -f - --by=group", snapshot), cost("group", &shop()));
}
