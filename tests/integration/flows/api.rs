//! Runs and approvals over the API.

use super::hub_with_flow;
use crate::support::*;

/// Returns the ids on each page.
fn pages(server: &Server, token: &str, name: &str, query: &str) -> Vec<Vec<String>> {
    let mut pages = Vec::new();
    let mut cursor = String::new();
    loop {
        let page = server.get(&format!("/api/{name}?{query}{cursor}"), token).json();
        pages.push(column(&page[name], "id"));
        let Some(next) = page["next"].as_str() else { return pages };
        cursor = format!("&cursor={next}");
    }
}

#[test]
fn each_caller_pages_through_only_what_they_may_see() {
    let hub = hub_with_flow("job.approve('go', { by = 'p' })");
    hub.write("hub.lua", "hub 'desk' { restricted_surfaces = { 'cli', 'api' } }");
    hub.ok("grant cy admin");
    let server = Server::start(&hub, "");
    let [ana, ben, cy, bot] =
        ["ana", "ben", "cy", "ana --surface chat"].map(|who| hub.ok(&format!("token create {who}")));
    let start = |token| text(&server.post("/api/flows/f", token, &json!({})).json()["id"]).to_owned();
    let [first, by_bot, second, by_cy, third] = [&ana, &bot, &ana, &cy, &ana].map(|token| start(token));

    assert_eq!(pages(&server, &ana, "runs", "limit=2"), [[&*third, &second], [&by_bot, &first]]);
    assert_eq!(pages(&server, &bot, "runs", "limit=1"), [[&*by_bot]]);
    assert_eq!(pages(&server, &cy, "runs", "flow=f&status=waiting")[0][..2], [third, by_cy]);
    let count = |token, name, query| pages(&server, token, name, query).concat().len();
    assert_eq!([count(&ben, "runs", ""), count(&cy, "runs", "status=done"), count(&cy, "runs", "flow=g")], [0; 3]);
    assert_eq!([&ana, &bot, &ben, &cy].map(|token| count(token, "approvals", "limit=2")), [4, 1, 5, 5]);
    for query in ["status=faild", "limit=0", "limit=201", "state=done", "cursor=x"] {
        assert_eq!(server.get(&format!("/api/runs?{query}"), &ana).status, 400, "{query}");
    }
    assert_eq!(server.get("/api/runs", "").status, 401);
}

#[test]
fn a_run_is_cancelled_only_by_someone_who_may_see_it() {
    let hub = hub_with_flow("job.wait 'never'");
    let server = Server::start(&hub, "");
    let [ana, ben] = ["ana", "ben"].map(|name| hub.ok(&format!("token create {name}")));
    let path = format!("/api/runs/{}/cancel", text(&server.post("/api/flows/f", &ana, &json!({})).json()["id"]));
    assert_eq!(server.post(&path, &ben, &json!({})).status, 404);
    assert_eq!(server.post(&path, &ana, &json!({})).json()["error"], "cancelled by ana");
    assert_eq!(server.post(&path, &ana, &json!({})).status, 409);
}

#[test]
fn a_server_logs_a_failed_run() {
    let hub = hub_with_flow("error 'db down'");
    let server = Server::start(&hub, "");
    server.post("/api/flows/f", &hub.ok("token create ana"), &json!({}));
    server.process.wait_for_log("of flow \"f\" failed: db down (flows/f.lua:");
}
