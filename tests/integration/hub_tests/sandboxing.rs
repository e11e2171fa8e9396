//! A test cannot reach real services, files or state.

use super::{assert_tests_pass, hub_with_effects, real_api, write_test};

#[test]
fn an_effect_that_is_not_faked_is_refused() {
    let body = r#"
      for _, name in ipairs { "get", "touch", "program", "mcp__far__a", "ask" } do
        expect(desk.call(name).error).contains "not faked"
      end
      expect(desk.call("web_fetch", { url = "API" }).error).contains "not faked"
      expect(desk.ask("hello").error).contains "not faked"
    "#;
    let api = real_api();
    let hub = hub_with_effects(&api);
    write_test(&hub, &body.replace("API", &api.url));
    assert_tests_pass(&hub, 1);
    assert_eq!(api.seen(), Vec::<String>::new());
    assert!(!hub.path("mark").exists());
}

#[test]
fn a_write_to_an_absolute_path_is_denied() {
    let hub = hub_with_effects(&real_api());
    let mark = hub.path("mark");
    write_test(&hub, &format!("expect(desk.call('write', {{ path = '{}' }}).outcome).equals 'denied'", mark.display()));
    assert_tests_pass(&hub, 1);
    assert!(!mark.exists());
}

#[test]
fn a_write_to_a_relative_path_reaches_neither_the_hub_nor_later_tests() {
    let tests = r#"
    for _ = 1, 3 do
      test("writes", function(desk)
        expect(desk.read "mark").equals(nil)
        expect(desk.call("write", { path = "mark" }).outcome).equals "ok"
      end)
    end"#;
    let hub = hub_with_effects(&real_api());
    hub.write("tests/a_test.lua", tests);
    assert_tests_pass(&hub, 3);
    assert!(!hub.path("mark").exists());
}

#[test]
fn each_test_has_its_own_empty_store() {
    let tests = r#"
    for _ = 1, 2 do
      test("counts", function(desk) expect(desk.call("count").value).equals(10) end)
    end"#;
    let hub = hub_with_effects(&real_api());
    hub.write("tests/a_test.lua", tests);
    assert_eq!(hub.ok("call count"), "10");
    assert_tests_pass(&hub, 2);
    assert_eq!(hub.ok("call count"), "20");
}
