//! CSV and Excel files, as people and spreadsheets save them.

use std::io::Write;

use super::*;

const ROWS: [&str; 3] = ["date|payee|amount", "02.01.2027|Café Müller|-2,50", "03.01.2027|Wages, January|900,00"];

fn expected() -> Value {
    json!([
        { "amount": "-2,50", "date": "02.01.2027", "payee": "Café Müller" },
        { "amount": "900,00", "date": "03.01.2027", "payee": "Wages, January" },
    ])
}

struct Reader {
    hub: TestHub,
    server: Server,
    token: String,
}

impl Reader {
    fn new() -> Self {
        let hub = TestHub::new(&[
            ("tools/run.lua", &script("read = { 'data' }", "ctx.files.rows('data/table', args)")),
            ("data/table", ""),
        ]);
        Self { server: Server::start(&hub, ""), token: hub.ok("token create ana"), hub }
    }

    fn rows(&self, content: impl AsRef<[u8]>, options: Value) -> Value {
        std::fs::write(self.hub.path("data/table"), content).unwrap();
        self.server.post("/api/tools/run", &self.token, &options).json()
    }
}

fn saved(separator: char, line_end: &str) -> String {
    let quote = |cell: &str| if cell.contains(separator) { format!("\"{cell}\"") } else { cell.to_owned() };
    let line = |row: &str| row.split('|').map(quote).collect::<Vec<_>>().join(&separator.to_string()) + line_end;
    ROWS.map(line).concat()
}

#[test]
fn every_way_of_saving_a_table_gives_the_same_rows() {
    let reader = Reader::new();
    for separator in [',', ';', '\t', '|'] {
        for line_end in ["\n", "\r\n", "\r", "\r\r\n"] {
            for above in [
                "",
                "\u{feff}",
                "\n\n",
                "sep=|\n",
                "\u{feff}\"SEP=|\"\n",
                "Statement\n",
                "Statement||\n||\n",
                "Statement, January\n\n",
                "Bank\nAccount|1203|EUR|Main\n\n",
                "Bank\nAccount|Main\n",
                "Account|DE02 1203\nFrom|01.01.2027\n\nBalance|\"1.000,00\"\n\n",
            ] {
                let above = above.replace('|', &separator.to_string()).replace('\n', line_end);
                let file = format!("{above}{}{separator}{separator}{line_end}", saved(separator, line_end));
                assert_eq!(reader.rows(&file, json!({}))["value"], expected(), "{file:?}");
            }
        }
    }
}

#[test]
fn utf_16_needs_a_bom_and_any_other_encoding_its_name() {
    let reader = Reader::new();
    let utf16: Vec<_> = format!("\u{feff}{}", saved('\t', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(value(reader.rows(utf16, json!({}))), expected());

    let latin: Vec<_> = saved(';', "\n").chars().map(|c| c as u8).collect();
    assert_fails(&reader.rows(&latin, json!({})), "error", "data/table: the text is not UTF-8 on line 2");
    assert_eq!(value(reader.rows(&latin, json!({ "encoding": "windows-1252" }))), expected());
}

#[test]
fn a_doubtful_file_is_refused_with_its_line_and_the_cause() {
    let reader = Reader::new();
    for (file, message) in [
        ("id,item\n1,\"Lamp\n2,Rug\n", "line 2 opens a quote that is never closed"),
        ("id,item\r\n\r\n1,\"Lamp\r\n2,\"Rug\"\r\n", "line 3 opens a quote that is never closed"),
        ("id,item\r1,\"a\rb\"\r2,\"Rug \"\"XL", "line 4 opens a quote that is never closed"),
        ("name,city\nAnn,Rome\nBob,Paris,France\nCy,Oslo\n", "line 3 has a value in column 3"),
        ("name,city\nBob,Paris,France\nCy,Oslo,Norway\n", "line 2 has a value in column 3"),
        ("amount\n1,50\n2,30\n", "line 2 has a value in column 2"),
        ("tags\nred;blue\ngreen;black\n", "line 2 has a value in column 2"),
        ("tags\na;b;c\nd;e;f\n", "line 2 has a value in column 2"),
        ("a, b, c\n1, \"x, y\"\n", "line 2 has a space before a quote"),
        ("Title\n\na;b;c\n1;2;3\n1;2;3;4\n1;2;3\n", "line 5 has a value in column 4"),
        ("Account,Main\n\ndate,amount\n2027-01-02,5\n", "the header could be line 1 or line 3"),
        (
            "02.01.2027;Bakery;-2,50\n03.01.2027;Wages;900,00\n",
            "line 1 has an amount, so it does not look like a header",
        ),
        ("Title\n\na,b,a\n1,2,3\n", "line 3 names the column \"a\" twice"),
    ] {
        assert_fails(&reader.rows(file, json!({})), "error", message);
    }
}

#[test]
fn options_settle_a_doubtful_file() {
    let reader = Reader::new();
    for (file, options, rows) in [
        ("Account,Main\n\nday,sum\n2,5\n", json!({ "skip": 2 }), json!([{ "day": "2", "sum": "5" }])),
        ("tags\na;b\nc;d\n", json!({ "separator": "," }), json!([{ "tags": "a;b" }, { "tags": "c;d" }])),
        ("02.01.2027;-2,50\n", json!({ "header": false }), json!([["02.01.2027", "-2,50"]])),
        ("a;b;c;d\nOrder ID;;X;X\n7;1;2;3\n", json!({ "select": ["order_id"] }), json!([{ "order_id": "7" }])),
    ] {
        assert_eq!(value(reader.rows(file, options)), rows);
    }
    let select = json!({ "select": ["date", "amount"] });
    assert_fails(&reader.rows("Date,Amont\n", select.clone()), "error", "there is no column \"amount\"");
    assert_fails(&reader.rows("Date,Amount\n2027-01-02,1,50", select), "error", "line 2 has a value in column 3");
}

#[test]
fn a_table_that_only_resembles_another_is_read_as_it_is() {
    let reader = Reader::new();
    for (file, first_row) in [
        ("name,tags\nAnn,a;b;c\nBob,d;e;f\n", json!({ "name": "Ann", "tags": "a;b;c" })),
        ("note\na;b\nplain\nwords\n", json!({ "note": "a;b" })),
        ("id;sum, EUR\nA;-5,00\nB;-6,00\n", json!({ "id": "A", "sum, EUR": "-5,00" })),
        ("name,phone\nAna,030 1\n\nBob,none\nCy,030 2\n", json!({ "name": "Ana", "phone": "030 1" })),
        ("-1.5,0\n1,2\n", json!({ "-1.5": "1", "0": "2" })),
        ("a,b,c\n1\n2\n", json!({ "a": "1", "b": "", "c": "" })),
        ("size,note\n5\" nail,\"two\nlines\" \n", json!({ "note": "two\nlines", "size": "5\" nail" })),
        ("sku,2027-01-01\n\nA,5\n", json!({ "2027-01-01": "5", "sku": "A" })),
    ] {
        assert_eq!(value(reader.rows(file, json!({})))[0], first_row, "{file:?}");
    }
}

#[test]
fn pages_of_a_file_over_the_memory_limit_add_up_to_all_its_rows() {
    let sum = "(function()
        local total, offset = 0, 0
        repeat
          local rows = ctx.files.rows('data/big.csv', { offset = offset, limit = 700 })
          for _, row in ipairs(rows) do total = total + tonumber(row.id) end
          offset = offset + #rows
        until #rows == 0
        return { total, ctx.files.rows('data/big.csv', { offset = 9, limit = 1 })[1].id }
    end)()";
    let lines: String = (1..=20_000).map(|id| format!("{id},{}\n", "x".repeat(200))).collect();
    let hub = TestHub::new(&[
        ("hub.lua", "hub 'desk' { limits = { memory = '3MB', result = '1MB' } }"),
        ("tools/run.lua", &script("read = { 'data' }", sum)),
        ("tools/all.lua", &tool("all", "uses = { read = { 'data' } },", "ctx.files.rows 'data/big.csv'")),
        ("data/big.csv", &format!("id,text\n{lines}")),
    ]);
    assert_eq!(value(hub.json("call run")), json!([200_010_000, "10"]));
    assert_fails(&hub.json("call all"), "error", "read it in pages");

    hub.write("data/big.csv", &format!("id,text\n0,\"{lines}"));
    assert_fails(&hub.json("call run"), "error", "line 2 cannot be read: its row is over 1 MB");
}

/// The smallest workbook that has dates. Style 1 is a date, 2 a date and time, and 3 a time.
fn workbook(properties: &str, rows: &str, shared_strings: &str) -> Vec<u8> {
    let relationship = |id: &str, kind: &str, target: &str| {
        let kinds = "http://schemas.openxmlformats.org/officeDocument/2006/relationships";
        format!(r#"<Relationships><Relationship Id="{id}" Type="{kinds}/{kind}" Target="{target}"/></Relationships>"#)
    };
    let formats = [0, 14, 22, 21].map(|id| format!(r#"<xf numFmtId="{id}"/>"#)).concat();
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for (name, content) in [
        ("_rels/.rels", relationship("a", "officeDocument", "xl/workbook.xml")),
        ("xl/_rels/workbook.xml.rels", relationship("s", "worksheet", "worksheets/sheet1.xml")),
        (
            "xl/workbook.xml",
            format!(r#"<workbook>{properties}<sheets><sheet name="Bank" r:id="s"/></sheets></workbook>"#),
        ),
        ("xl/styles.xml", format!("<styleSheet><cellXfs>{formats}</cellXfs></styleSheet>")),
        ("xl/sharedStrings.xml", format!("<sst><si><t>{shared_strings}</t></si></sst>")),
        ("xl/worksheets/sheet1.xml", format!("<worksheet><sheetData>{rows}</sheetData></worksheet>")),
    ] {
        archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
        archive.write_all(content.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

fn sheet_rows() -> String {
    let text = |cell: &str, text: &str| format!(r#"<c r="{cell}" t="inlineStr"><is><t>{text}</t></is></c>"#);
    let header: String = "BCDEFGH".chars().map(|column| text(&format!("{column}3"), &column.to_string())).collect();
    format!(
        r#"<row r="1">{}</row><row r="3">{header}</row><row r="4"><c r="B4" s="1"><v>46389</v></c>
        <c r="C4" s="2"><v>46389.604166666664</v></c><c r="D4" s="3"><v>0.375</v></c>
        <c r="E4"><f>0.1+0.2</f><v>0.30000000000000004</v></c><c r="F4"><v>4111111111111111</v></c>{}
        <c r="H4"><f>F4*2</f><v></v></c></row>"#,
        text("A1", "Statement"),
        text("G4", "007"),
    )
}

#[test]
fn excel_dates_and_numbers_are_what_the_sheet_shows() {
    let reader = Reader::new();
    let row = json!({ "B": "2027-01-02", "C": "2027-01-02T14:30:00", "D": "09:00:00", "E": 0.3, "F": 4_111_111_111_111_111_u64, "G": "007", "H": "=F4*2" });
    assert_eq!(value(reader.rows(workbook("", &sheet_rows(), ""), json!({ "sheet": "bank" }))), json!([row]));

    let from_1904 = workbook(r#"<workbookPr date1904="1"/>"#, &sheet_rows(), "");
    assert_eq!(value(reader.rows(&from_1904, json!({})))[0]["B"], "2031-01-03");
    assert_fails(&reader.rows(&from_1904, json!({ "sheet": "Other" })), "error", "its sheets are [\"Bank\"]");
    assert_fails(&reader.rows(&from_1904[..200], json!({})), "error", "this is not a workbook that can be read");
}

#[test]
fn a_workbook_that_unpacks_to_over_the_memory_limit_is_refused() {
    let hub = TestHub::new(&[
        ("hub.lua", "hub 'desk' { limits = { memory = '2MB' } }"),
        ("tools/run.lua", &script("read = { '.' }", "ctx.files.rows 'a.xlsx'")),
    ]);
    let long = "x".repeat(3 << 20);
    let long_cell = format!(r#"<row r="1"><c r="A1" t="inlineStr"><is><t>{long}</t></is></c></row>"#);
    for file in [workbook("", &sheet_rows(), &long), workbook("", &long_cell, ""), xls_with_a_far_cell()] {
        std::fs::write(hub.path("a.xlsx"), file).unwrap();
        assert_fails(&hub.json("call run"), "error", "over 2 MB of memory");
    }
}

/// It has one record: a number in the last row and the last column.
fn xls_with_a_far_cell() -> Vec<u8> {
    let mut container = cfb::CompoundFile::create(std::io::Cursor::new(Vec::new())).unwrap();
    let record = [0x0203_u16, 14, 65_535, 255, 0, 0, 0, 0, 0].map(u16::to_le_bytes).concat();
    container.create_stream("Workbook").unwrap().write_all(&record).unwrap();
    container.into_inner().into_inner()
}
