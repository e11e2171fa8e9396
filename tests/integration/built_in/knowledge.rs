//! The tools for knowledge, skills and memory.

use axum::response::IntoResponse;

use super::{value, without_locations};
use crate::support::*;

fn hub_with_knowledge() -> TestHub {
    TestHub::new(&[
        ("knowledge/returns.md", "\u{feff}---\r\nname: Returns\r\nkeywords: [refund]\r\n---\r\nWithin 30 days."),
        ("knowledge/shop/hours.md", "We open at nine. No refunds on Sundays, in the café or elsewhere."),
        ("skills/count/SKILL.md", "---\ndescription: Count stock\n---\nCount twice."),
        ("skills/count/sheet.csv", "a"),
    ])
}

/// The names of the documents that `search_knowledge` finds, best first.
fn search(client: &mut McpClient, query: &str) -> Vec<String> {
    let response = client.call("search_knowledge", json!({ "query": query }));
    column(&serde_json::from_str(&McpClient::text_of(&response)).unwrap(), "name")
}

/// Ana has stored one memory, through MCP and with embeddings off.
fn hub_with_anas_memory() -> TestHub {
    let hub = TestHub::new(&[]);
    let server = Server::start(&hub, "");
    let arguments = json!({ "content": "The sofas are late", "tags": ["orders"] });
    server.mcp(&hub.ok("token create ana"), "tools/call", json!({ "name": "capture_thought", "arguments": arguments }));
    hub
}

#[test]
fn knowledge_search_stems_words_ignores_operators_and_ranks_keywords_first() {
    let hub = hub_with_knowledge();
    assert_eq!(search(&mut McpClient::new(&hub, ""), "refunding \"NEAR( -"), ["Returns", "shop/hours"]);
}

#[test]
fn knowledge_search_ignores_case_and_accents() {
    let hub = hub_with_knowledge();
    assert_eq!(search(&mut McpClient::new(&hub, ""), "CAFE"), ["shop/hours"]);
}

#[test]
fn knowledge_search_without_a_word_finds_nothing() {
    let hub = hub_with_knowledge();
    assert_eq!(search(&mut McpClient::new(&hub, ""), "?"), [] as [String; 0]);
}

#[test]
fn knowledge_follows_edits_and_deletions() {
    let hub = hub_with_knowledge();
    let mut client = McpClient::new(&hub, "");
    assert_eq!(search(&mut client, "refund"), ["Returns", "shop/hours"]);
    hub.write("knowledge/shop/hours.md", "Closed.");
    std::fs::remove_file(hub.path("knowledge/returns.md")).unwrap();
    assert_eq!(search(&mut client, "refund"), [] as [String; 0]);
    assert_eq!(hub.ok("call read_knowledge name=shop/hours"), "Closed.");
}

#[test]
fn read_knowledge_ignores_the_case_of_a_name() {
    let hub = TestHub::new(&[("knowledge/shop/hours.md", "Closed.")]);
    assert_eq!(hub.ok("call read_knowledge name=Shop/Hours"), "Closed.");
}

#[test]
fn list_skills_gives_each_skills_description() {
    assert_eq!(column(&value(&hub_with_knowledge(), "list_skills", json!({})), "description"), ["Count stock"]);
}

#[test]
fn load_skill_gives_the_instructions_and_lists_the_skills_files() {
    assert_eq!(
        hub_with_knowledge().ok("call load_skill name=count"),
        "Count twice.\n\nIts files, for read_file:\nskills/count/sheet.csv"
    );
}

#[test]
fn load_skill_lists_the_skills_if_the_name_is_unknown() {
    let output = hub_with_knowledge().run("call load_skill name=../x");
    assert_snapshot!(without_locations(output), @r#"
    exit code: 1
    --- stderr
    error: nothing is named "../x"; there are: count
    "#);
}

#[test]
fn memory_search_without_embeddings_says_that_it_matched_words() {
    let found = &hub_with_anas_memory().json("call search_thoughts query=sofa --as ana")["value"];
    assert_eq!(column(&found["thoughts"], "text"), ["The sofas are late"]);
    assert_eq!(found["by"], "words");
}

#[test]
fn memory_statistics_count_tags() {
    assert_eq!(hub_with_anas_memory().json("call get_stats --as ana")["value"]["tags"], json!({ "orders": 1 }));
}

#[test]
fn a_caller_cannot_see_anothers_memories() {
    let hub = hub_with_anas_memory();
    assert_eq!(column(&hub.json("call browse_recent --as ana")["value"], "text"), ["The sofas are late"]);
    assert_eq!(hub.json("call search_thoughts query=sofa --as ben")["value"]["thoughts"], json!([]));
    assert_eq!(hub.ok("call browse_recent --as ben"), "[]");
}

#[test]
fn memory_search_with_embeddings_finds_an_earlier_memory_by_meaning() {
    // Every text but "lamp" means the same.
    let endpoint = MockServer::start(|_, body| {
        let request: Value = serde_json::from_str(&body).unwrap();
        let embed = |input: &Value| json!({ "embedding": if input == "lamp" { [0, 3] } else { [2, 0] } });
        let data: Vec<_> = request["input"].as_array().unwrap().iter().map(embed).collect();
        json!({ "data": data }).to_string().into_response()
    });
    let hub = hub_with_anas_memory().with_env("HUBRUN_EMBEDDINGS", "ollama/e").with_env("OLLAMA_HOST", &endpoint.url);
    let found = hub.json("call search_thoughts query=couch --as ana");
    assert_eq!(column(&found["value"]["thoughts"], "text"), ["The sofas are late"]);
    assert_eq!(hub.json("call search_thoughts query=lamp --as ana")["value"]["thoughts"], json!([]));
}
