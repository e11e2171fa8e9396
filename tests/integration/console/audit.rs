//! Searching, counting and exporting the audit log.

use super::find_all;
use crate::support::*;

fn serve() -> (TestHub, Server) {
    let hub = TestHub::new(&[("tools/a.lua", &tool("stock_level", "params = { note = t.string() },", "1"))]);
    hub.ok("call stock_level note=9007199254740993 --as anabel");
    hub.ok("call stock_level note=lamp --as =cmd");
    hub.run("call stock_level --as ana");
    let server = Server::start(&hub, "");
    (hub, server)
}

fn count(session: &ConsoleSession, query: &str) -> String {
    find_all(&session.get(&format!("/audit?{query}")).body, r#"id="count"[^>]*>([^<]*)"#).concat()
}

#[test]
fn a_filter_matches_part_of_a_name_unless_it_is_a_whole_one() {
    let (hub, server) = serve();
    let admin = server.sign_in(&hub, "local");
    let queries = [
        "tool=STOCK",
        "tool=stock&caller=an",
        "tool=stock&caller=ana",
        "outcome=invalid",
        "q=LAMP",
        "q=%25",
        "tool=stock&surface=web",
    ];
    let counts = queries.map(|query| count(&admin, query));
    assert_eq!(counts, ["3 rows.", "2 rows.", "1 row.", "1 row.", "1 row.", "0 rows.", "0 rows."]);
    assert_eq!(count(&server.sign_in(&hub, "ana"), "caller=anabel"), "0 rows.");
}

#[test]
fn a_day_is_read_and_shown_in_the_same_zone() {
    let (hub, server) = serve();
    let admin = server.sign_in(&hub, "local");
    // These are 25 hours apart, so they never have the same date.
    let [east, west] = ["Pacific/Kiritimati", "Pacific/Pago_Pago"];
    for (zone, other_zone) in [(east, west), (west, east)] {
        let page = admin.get(&format!("/audit?caller=anabel&zone={zone}")).body;
        assert_eq!(find_all(&page, "Times are in ([^.]*)"), [zone]);
        let day = &find_all(&page, r"<time[^>]*>(\S+)")[0];
        let in_zone = |zone| count(&admin, &format!("caller=anabel&since={day}&until={day}&zone={zone}"));
        assert_eq!([zone, other_zone].map(in_zone), ["1 row.", "0 rows."]);
    }
}

#[test]
fn an_export_has_what_the_shell_prints_and_is_audited() {
    let (hub, server) = serve();
    let admin = server.sign_in(&hub, "local");
    let export = |format| admin.get(&format!("/audit/export?tool=stock_level&format={format}")).body;
    assert_eq!(serde_json::from_str::<Value>(&export("json")).unwrap(), hub.json("audit --tool stock_level"));
    let csv = export("csv");
    assert_eq!(csv.lines().count(), 4);
    assert_contains(&csv, ",'=cmd,");
    assert_eq!(column(&hub.json("audit --tool hubrun:audit-export"), "caller"), ["local", "local"]);
}

#[test]
fn the_overview_counts_each_call_once_and_only_ones_own() {
    let (hub, server) = serve();
    let totals = |name, range| {
        let page = server.sign_in(&hub, name).get(&format!("/?range={range}")).body;
        find_all(&page, r"<h2>(?:Calls|Errors)</h2><b[^>]*>(\d+)").join(" ")
    };
    assert_eq!([totals("local", "hour"), totals("local", "month"), totals("ana", "day")], ["3 1", "3 1", "1 1"]);
}
