//! `openapi`, against a server that describes each request. The partner tests have Prism check requests too.

use axum::Json;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};

use super::*;

const SPEC: &str = include_str!("openapi.yaml");
const PHOTO: &str =
    "Form: { properties: { file: { $ref: '#/File' }, meta: { type: object } } }\nFile: { format: binary }";

struct Shop {
    hub: TestHub,
    api: MockServer,
}

impl Shop {
    fn new(fields: &str) -> Self {
        let api = MockServer::start(|request, body| match request.uri.path() {
            "/spec" => SPEC.into_response(),
            "/v1/items/gone" => (StatusCode::NOT_FOUND, "no item with the-shop-key").into_response(),
            "/v1/items/crash" => StatusCode::BAD_GATEWAY.into_response(),
            "/v1/items/moved" => Redirect::temporary("http://localhost:1/").into_response(),
            "/v1/items/old" => (StatusCode::MOVED_PERMANENTLY, [("location", "/v1/items/a")]).into_response(),
            "/v1/items/photo" => ([("content-type", "image/png; charset=utf-8")], vec![0x89, 1]).into_response(),
            _ => {
                let header = |name| request.headers.get(name).map(|value| value.to_str().unwrap());
                let headers = ["x-tag", "cookie", "content-type"].map(header);
                Json(json!({ "has_key": header("x-key") == Some("the-shop-key"), "headers": headers, "body": body }))
                    .into_response()
            }
        });
        let connector = format!(
            "openapi 'shop' {{ spec = 'shop.yaml', url = '${{SHOP}}/v1', headers = {{ ['x-key'] = '${{KEY}}' }}, {fields} }}"
        );
        let hub = TestHub::new(&[
            ("connectors/shop.lua", &connector),
            ("shop.yaml", SPEC),
            ("parts/photo.yaml", PHOTO),
            (".env", &format!("SHOP={}\nKEY=the-shop-key", api.url)),
        ]);
        Self { hub, api }
    }

    fn call(&self, operation: &str, args: Value) -> Value {
        self.hub.call(&format!("mcp__shop__{operation}"), &args)
    }
}

#[test]
fn each_operation_is_a_tool_and_check_names_those_that_are_not() {
    let shop = Shop::new("disabled_tools = { 'uplod' }");
    let expected = ["items_get", "post_search", "putPet", "updateItem", "upload"];
    assert_eq!(shop.hub.names(""), expected.map(|name| format!("mcp__shop__{name}")));

    std::fs::remove_file(shop.hub.path(".env")).unwrap();
    let warnings = column(&shop.hub.json("check")["warnings"], "message").join("\n");
    assert_snapshot!(warnings.replace(shop.hub.root.to_str().unwrap(), ""), @r#"
    "mcp__shop" is disabled: the variable SHOP is not set
    openapi "shop": the operation "broken" is not offered: the reference `#/components/parameters/Missing` leads nowhere
    openapi "shop": the operation "elsewhere" is not offered: it has a server of its own, https://uploads.shop.example
    openapi "shop": the operation "nosy" is not offered: /.env: it is outside the hub, or may contain secrets
    openapi "shop": `uplod` matches no operation
    "#);
}

#[test]
fn a_body_keeps_its_media_type_in_its_description_and_no_read_only_field() {
    let shop = Shop::new("");
    let spec = "openapi: 3.0.3
Id: { type: string, readOnly: true }
paths:
  /a:
    put: { requestBody: { description: A scan., content: { application/pdf: {} } } }
    post:
      requestBody:
        content:
          application/json:
            schema: { required: [id, n], properties: { id: { allOf: [{ $ref: '#/Id' }] }, n: { type: string } } }";
    shop.hub.write("shop.yaml", spec);
    let tools = without_built_ins(&shop.hub.json("tools"));
    let [post, put] = [0, 1].map(|index| &tools[index]["inputSchema"]["properties"]["body"]);
    assert_eq!(*post, json!({ "properties": { "n": { "type": "string" } }, "required": ["n"] }));
    assert_eq!(put["description"], "The content, as application/pdf. A scan.");
}

#[test]
fn rhai_declares_and_calls_one() {
    let shop = Shop::new("");
    let rhai = r#"openapi("other", #{ spec: "shop.yaml", url: "${SHOP}/v1", headers: #{ "x-key": "k" } });
        tool("look", #{ description: "d", uses: #{ tools: ["mcp__other__items_get"] },
            run: |args, ctx| ctx.invoke("mcp__other__items_get", #{ id: "a b" }) });"#;
    shop.hub.write("tools/look.rhai", rhai);
    value(shop.hub.json("call look"));
    assert_eq!(shop.api.seen(), ["GET /v1/items/a%20b"]);
}

#[test]
fn parameters_are_arguments_unless_the_connector_sets_them() {
    let shop = Shop::new("tools = { 'items/*' }, query = { token = 'a b' }");
    let tool = &without_built_ins(&shop.hub.json("tools"))[0];
    let properties = tool["inputSchema"]["properties"].as_object().unwrap();
    assert_eq!(Vec::from_iter(properties.keys()), ["id", "query_id", "filter", "limit", "X-Tag", "session"]);
    assert_eq!(properties["limit"]["description"], "How many. The default is 20.");

    let args = json!({ "id": "a", "query_id": [1, 2], "filter": { "q": "&" }, "X-Tag": "t", "session": "a;b" });
    let request = value(shop.call("items_get", args));
    assert_eq!(request, json!({ "has_key": true, "headers": ["t", "session=a%3Bb", null], "body": "" }));
    assert_eq!(shop.api.seen(), ["GET /v1/items/a?token=a%20b&id=1,2&q=%26"]);
    assert_fails(
        &shop.call("items_get", json!({ "id": "a", "filter": { "token": "x" } })),
        "invalid",
        "cannot set the parameter `token`",
    );
    assert_fails(&shop.call("items_get", json!({ "id": "a", "limt": 1 })), "invalid", "did you mean `limit`?");
    assert_fails(&shop.call("items_get", json!({ "id": "a", "X-Tag": "a\r\nb: c" })), "invalid", "cannot be sent");
}

#[test]
fn an_argument_stays_in_its_place_in_the_path() {
    let shop = Shop::new("");
    for id in ["", ".", "..", "../admin", "a/../../b", "..\\b", "..;"] {
        assert_fails(&shop.call("items_get", json!({ "id": id })), "invalid", "`{id}` in the path");
    }
    for id in ["a/b?c#d", "%2e%2e", "//other.example/@x"] {
        value(shop.call("items_get", json!({ "id": id })));
    }
    let paths = ["a%2Fb%3Fc%23d", "%252e%252e", "%2F%2Fother.example%2F%40x"];
    assert_eq!(shop.api.seen(), paths.map(|path| format!("GET /v1/items/{path}")));
    let moved = value(shop.call("items_get", json!({ "id": "moved" })));
    assert_eq!(moved, json!({ "status": 307, "location": "http://localhost:1/" }));
}

#[test]
fn a_json_body_is_validated_through_cycles_and_gets_no_defaults() {
    let shop = Shop::new("");
    let body = json!({ "price": null, "parts": [{ "parts": [{ "price": 1 }] }] });
    assert_eq!(value(shop.call("updateItem", json!({ "id": "a", "body": body })))["body"], body.to_string());
    let wrong = json!({ "id": "a", "body": { "parts": [{ "parts": [{ "price": 0 }] }] } });
    assert_fails(&shop.call("updateItem", wrong), "invalid", "body.parts.0.parts.0.price");

    value(shop.call("putPet", json!({ "body": { "kind": "cat", "friend": { "friend": {} } } })));
    assert_eq!(shop.call("putPet", json!({ "body": { "friend": { "kind": 1 } } }))["outcome"], "invalid");
}

#[test]
fn forms_follow_their_encoding() {
    let shop = Shop::new("");
    let form = json!({ "body": { "tags": ["a", "b c"], "range": { "from": 1 } } });
    assert_eq!(value(shop.call("post_search", form))["body"], "tags=a&tags=b%20c&range%5Bfrom%5D=1");

    let upload = json!({ "body": { "file": { "filename": "a.txt", "base64": "aGk=" }, "meta": { "n": 1 } } });
    let sent = value(shop.call("upload", upload));
    assert_contains(text(&sent["body"]), "name=\"meta\"\r\nContent-Type: application/json\r\n\r\n{\"n\":1}");
    assert_contains(text(&sent["body"]), "filename=\"a.txt\"\r\nContent-Type: text/plain\r\n\r\nhi");
}

#[test]
fn an_error_status_is_an_error_and_a_change_is_never_sent_twice() {
    let shop = Shop::new("");
    assert_fails(&shop.call("items_get", json!({ "id": "gone" })), "error", "404 Not Found: no item with [secret]");
    assert_fails(&shop.call("updateItem", json!({ "id": "crash" })), "unknown", "502 Bad Gateway");
    assert_eq!(shop.api.seen().len(), 2);
    assert_eq!(shop.hub.ok("call mcp__shop__items_get id=photo"), "[image: image/png]");
}

#[test]
fn only_get_and_head_run_in_a_dry_run() {
    let shop = Shop::new("");
    shop.hub.ok("call mcp__shop__items_get id=a --dry-run");
    shop.hub.ok("call mcp__shop__updateItem id=a --dry-run");
    assert_eq!(shop.api.seen(), ["GET /v1/items/a"]);
}

#[test]
fn it_has_a_connectors_guards_and_relays_only_what_it_lists() {
    let shop = Shop::new("restricted = 'sales', relay = { 'items/get' }");
    assert!(shop.hub.names("--as ana").is_empty());
    shop.hub.ok("grant ana sales");
    let server = Server::start(&shop.hub, "");
    let listed = server.mcp(&shop.hub.ok("token create ana"), "tools/list", json!({})).json();
    assert_eq!(names(&listed["result"]["tools"]), ["mcp__shop__items_get"]);

    shop.hub.write("tools/guard.lua", "override 'mcp__shop__updateItem' { approval = true }");
    assert_eq!(shop.hub.json("call mcp__shop__updateItem id=a --as ana")["outcome"], "held");
    shop.hub.write("tools/guard.lua", "override 'mcp__shop__updateItm' { approval = true }");
    shop.hub.run("check").assert_exit_code(1).assert_stderr_contains("did you mean `mcp__shop__updateItem`?");
}

#[test]
fn a_saved_spec_goes_live_a_broken_one_does_not_and_no_script_writes_it() {
    let shop = Shop::new("relay = true");
    shop.hub.write("tools/run.lua", &script("write = { '.' }", "ctx.files.write('shop.yaml', '')"));
    assert_fails(&shop.hub.json("call run"), "denied", "is loaded by the hub");

    let server = Server::start(&shop.hub, "");
    let token = shop.hub.ok("token create ana");
    let works = |name: &str| {
        server.post(&format!("/api/tools/mcp__shop__{name}"), &token, &json!({})).json()["outcome"] == "ok"
    };
    assert!(works("putPet"));
    shop.hub.write("shop.yaml", &SPEC.replace("putPet", "adopt"));
    eventually("the new name is live", || works("adopt"));
    shop.hub.write("shop.yaml", "openapi: [");
    server.process.wait_for_log("keeps its last good spec");
    assert!(works("adopt"));
}

#[test]
fn a_downloaded_spec_cannot_choose_another_site() {
    let shop = Shop::new("");
    shop.hub.write("connectors/shop.lua", "openapi 'shop' { spec = '${SHOP}/spec' }");
    assert_fails(&shop.call("putPet", json!({})), "error", "names a server at another site");
    shop.hub.write("connectors/shop.lua", "openapi 'shop' { spec = '${SHOP}/spec', url = '${SHOP}' }");
    value(shop.call("putPet", json!({})));
}

#[test]
fn a_test_validates_arguments_against_the_spec_and_sends_nothing() {
    let shop = Shop::new("");
    let test = "test('faked', function(desk)
        expect(desk.call('mcp__shop__items_get', { id = 'a' }).error).contains 'is not faked'
        desk.fake.tool('mcp__shop__items_get', 5)
        expect(desk.call('mcp__shop__items_get', { id = 'a' }).value).equals(5)
        expect(desk.call('mcp__shop__items_get', { id = 1 }).outcome).equals 'invalid'
    end)";
    shop.hub.write("tests/a_test.lua", test);
    shop.hub.ok("test");
    assert!(shop.api.seen().is_empty());
}

#[test]
fn an_object_cannot_repeat_another_parameter() {
    let args = json!({ "id": "a", "limit": 1, "filter": { "limit": 9 } });
    assert_fails(&Shop::new("").call("items_get", args), "invalid", "`filter` cannot set the parameter `limit`");
}

#[test]
fn a_change_that_has_moved_does_not_pass_for_done() {
    let shop = Shop::new("");
    assert_fails(&shop.call("updateItem", json!({ "id": "old" })), "unknown", "301 Moved Permanently");
    value(shop.call("items_get", json!({ "id": "old" })));
    assert_eq!(shop.api.seen(), ["PATCH /v1/items/old", "GET /v1/items/old", "GET /v1/items/a"]);
}

#[test]
fn a_body_is_multipart_only_when_it_has_a_file() {
    let shop = Shop::new("");
    let content_type = |body: Value| value(shop.call("upload", json!({ "body": body })))["headers"][2].clone();
    assert_eq!(content_type(json!({ "meta": {} })), "application/json");
    assert_contains(&content_type(json!({ "file": "hi" })), "multipart/form-data");
}

#[test]
fn an_operation_with_its_own_server_needs_a_connector_for_that_server() {
    let shop = Shop::new("");
    let connector =
        "openapi 'uploads' { spec = 'shop.yaml', url = 'https://uploads.shop.example', tools = { 'elsewhere' } }";
    shop.hub.write("connectors/shop.lua", connector);
    assert_eq!(shop.hub.names(""), ["mcp__uploads__elsewhere"]);
}
