//! `xml`. An element is a table: `@name` is an attribute, `#text` its text, and any other key a child. An element with
//! only text is that text. No DTD is read, so no entity can load a file or expand.

use std::io;
use std::sync::LazyLock;

use encoding_rs::Encoding;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesDecl, BytesEnd, BytesRef, BytesStart, BytesText, Event};
use quick_xml::{Reader, Writer, XmlVersion};
use regex::Regex;
use serde::Deserialize;

use super::Table;
use crate::budget::{Budget, VALUE_BYTES};
use crate::error::{Context, Error, Result};
use crate::value::{self, Bytes, List, Map, Value};

/// Each level may become a list and a table.
const MAX_DEPTH: usize = value::MAX_DEPTH / 2 - 1;
const TEXT: &str = "#text";
/// Children in a fixed order, which the keys of a script's table do not have.
const CHILDREN: &str = "#children";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Options")]
struct DecodeOptions {
    lists: List<String>,
}

pub fn register(table: &mut Table) {
    table.class(
        "XmlOptions",
        &[("lists?: string[]", "The names of elements that are a list even if there is only one.")],
    );
    table.budgeted(
        "xml.decode(text: string, options?: XmlOptions): table",
        "The root element under its name. `@name` is an attribute, `#text` is text beside attributes or children, \
         and a repeated child is a list.",
        decode,
    );
    table.budgeted(
        "xml.encode(value: table): string",
        "The reverse of `xml.decode`. For children in a fixed order, put a list of tables under `#children`.",
        encode,
    );
}

#[derive(Default)]
struct OpenElement {
    name: String,
    fields: Map,
    text: String,
}

fn decode(budget: &mut Budget, (Bytes(bytes), options): (Bytes, Option<DecodeOptions>)) -> Result<Map> {
    // Text that is already UTF-8 may still declare the encoding that it had.
    let text = match str::from_utf8(&bytes) {
        Ok(text) => text.into(),
        Err(_) => declared_encoding(&bytes)?.decode(&bytes).0,
    };
    let text = text.trim_start_matches('\u{feff}');
    let mut reader = Reader::from_str(text);
    reader.config_mut().expand_empty_elements = true;
    read_document(&mut reader, &options.unwrap_or_default().lists.0, budget).map_err(|error| {
        let line = text.bytes().take(reader.buffer_position() as usize).filter(|byte| *byte == b'\n').count() + 1;
        error.about(format_args!("line {line}"))
    })
}

fn declared_encoding(bytes: &[u8]) -> Result<&'static Encoding> {
    let declared = match Reader::from_reader(bytes).read_event() {
        Ok(Event::Decl(declaration)) => declaration.encoder().filter(|encoding| *encoding != encoding_rs::UTF_8),
        _ => Encoding::for_bom(bytes).map(|(encoding, _)| encoding),
    };
    declared.ok_or_else(|| Error::failed("the text is not UTF-8, and declares no other encoding"))
}

fn read_document(reader: &mut Reader<&[u8]>, lists: &[String], budget: &mut Budget) -> Result<Map> {
    let mut current = OpenElement::default();
    let mut ancestors = Vec::new();
    loop {
        match reader.read_event().context(|| "this is not XML")? {
            Event::Start(_) if ancestors.is_empty() && !current.fields.is_empty() => {
                return Err(Error::failed("there is more than one root element"));
            }
            Event::Start(_) if ancestors.len() == MAX_DEPTH => {
                return Err(Error::failed(format!("elements are nested more than {MAX_DEPTH} deep")));
            }
            Event::Start(start) => ancestors.push(std::mem::replace(&mut current, open(&start, budget)?)),
            Event::End(_) => {
                let parent = ancestors.pop().unwrap_or_default();
                let child = std::mem::replace(&mut current, parent);
                current.add(child, lists);
            }
            Event::Text(text) => current.text.push_str(&text.xml10_content()),
            Event::CData(text) => current.text.push_str(&text.xml10_content()),
            Event::GeneralRef(reference) => current.text.push_str(&resolve(&reference)?),
            Event::Eof if !ancestors.is_empty() => {
                return Err(Error::failed(format!("the element `{}` is never closed", current.name)));
            }
            Event::Eof if current.fields.is_empty() || !current.text.trim().is_empty() => {
                return Err(Error::failed("this is not XML: it must be one root element"));
            }
            Event::Eof => return Ok(current.fields),
            _ => {}
        }
    }
}

fn open(start: &BytesStart, budget: &mut Budget) -> Result<OpenElement> {
    budget.charge(4 * VALUE_BYTES + start.len())?;
    let mut element = OpenElement { name: start.name().as_ref().to_owned(), ..OpenElement::default() };
    // The crate's own check for a repeated attribute takes quadratic time.
    for attribute in start.attributes().with_checks(false) {
        budget.charge(2 * VALUE_BYTES)?;
        let attribute = attribute.context(|| "this is not XML")?;
        let name = attribute.key.as_ref();
        let text = attribute.normalized_value(XmlVersion::Implicit1_0).context(|| format!("the attribute `{name}`"))?;
        if element.fields.insert(format!("@{name}"), text.into()).is_some() {
            return Err(Error::failed(format!("the attribute `{name}` is there twice")));
        }
    }
    Ok(element)
}

fn resolve(reference: &BytesRef) -> Result<String> {
    let character = reference.resolve_char_ref().context(|| "this is not XML")?;
    let name = reference.xml10_content();
    character.map(String::from).or_else(|| resolve_xml_entity(&name).map(String::from)).ok_or_else(|| {
        Error::failed(format!("the entity `&{name:.40};` is not one of XML's own, and no other is expanded"))
    })
}

impl OpenElement {
    fn add(&mut self, child: Self, lists: &[String]) {
        let Self { name, mut fields, text } = child;
        let value = if fields.is_empty() {
            text.trim().into()
        } else {
            if !text.trim().is_empty() {
                fields.insert(TEXT.into(), text.trim().into());
            }
            Value::from(fields)
        };
        match self.fields.get_mut(&name) {
            Some(Value::Array(siblings)) => siblings.push(value),
            Some(sibling) => *sibling = vec![sibling.take(), value].into(),
            None if lists.contains(&name) => _ = self.fields.insert(name, vec![value].into()),
            None => _ = self.fields.insert(name, value),
        }
    }
}

fn encode(budget: &mut Budget, (root,): (Map,)) -> Result<String> {
    let mut entries = root.iter();
    let (Some((name, element)), None) = (entries.next().filter(|(_, root)| !root.is_array()), entries.next()) else {
        return Err(Error::failed("the table needs exactly one key, for one root element"));
    };
    value::ensure_no_bytes(element)?;
    let mut writer = Writer::new(budget.text());
    let result = write(&mut writer, Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))
        .and_then(|()| write_element(&mut writer, name, element));
    writer.into_inner().finish(result)
}

fn write(writer: &mut Writer<impl io::Write>, event: Event) -> Result<()> {
    writer.write_event(event).context(|| "cannot write XML")
}

fn write_element(writer: &mut Writer<impl io::Write>, name: &str, element: &Value) -> Result<()> {
    if let Value::Array(items) = element {
        return items.iter().try_for_each(|item| write_element(writer, name, item));
    }
    let mut start = BytesStart::new(check_name(name)?);
    for (key, attribute) in element.as_object().into_iter().flatten().filter(|(_, field)| !field.is_null()) {
        if let Some(attribute_name) = key.strip_prefix('@') {
            start.push_attribute((check_name(attribute_name)?, &*text_of(attribute)?));
        }
    }
    write(writer, Event::Start(start))?;
    write_content(writer, element)?;
    write(writer, Event::End(BytesEnd::new(name)))
}

fn write_content(writer: &mut Writer<impl io::Write>, content: &Value) -> Result<()> {
    match content {
        Value::Null => Ok(()),
        Value::Array(items) => items.iter().try_for_each(|item| write_content(writer, item)),
        Value::Object(fields) => {
            fields.iter().filter(|(key, _)| !key.starts_with('@')).try_for_each(|(key, field)| match key.as_str() {
                TEXT | CHILDREN => write_content(writer, field),
                name => write_element(writer, name, field),
            })
        }
        scalar => write(writer, Event::Text(BytesText::new(&text_of(scalar)?))),
    }
}

fn check_name(name: &str) -> Result<&str> {
    static NAME: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"^[\p{L}_][\w.:-]*$").expect("it is valid"));
    if !NAME.is_match(name) {
        return Err(Error::failed(format!("{name:.60?} cannot be the name of an element or an attribute")));
    }
    Ok(name)
}

fn text_of(scalar: &Value) -> Result<std::borrow::Cow<'_, str>> {
    let text = value::text(scalar);
    match text.chars().find(|c| (*c < ' ' && !matches!(c, '\t' | '\n' | '\r')) || matches!(c, '\u{fffe}' | '\u{ffff}'))
    {
        Some(forbidden) => Err(Error::failed(format!("XML cannot contain the character {forbidden:?}"))),
        None => Ok(text),
    }
}
