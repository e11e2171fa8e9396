//! A parameter of an operation, and how a value is written in each of OpenAPI's styles.

use percent_encoding::utf8_percent_encode;

use crate::error::{Error, Result};
use crate::http::PERCENT_ENCODED;
use crate::value::{self, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum ParameterLocation {
    Path,
    Query,
    Header,
    Cookie,
}

pub struct Parameter {
    pub name: String,
    /// The tool's argument. It differs from `name` only if that is taken.
    pub argument: String,
    pub location: ParameterLocation,
    pub style: Style,
}

#[derive(Clone, Copy, PartialEq)]
enum StyleName {
    Simple,
    Label,
    Matrix,
    Form,
    SpaceDelimited,
    PipeDelimited,
    DeepObject,
    /// The value has a media type in place of a style.
    Json,
}

#[derive(Clone, Copy)]
pub struct Style {
    name: StyleName,
    explodes: bool,
}

impl ParameterLocation {
    pub fn parse(declared: &Value) -> Result<Self> {
        match declared.as_str() {
            Some("path") => Ok(Self::Path),
            Some("query") => Ok(Self::Query),
            Some("header") => Ok(Self::Header),
            Some("cookie") => Ok(Self::Cookie),
            _ => Err(Error::invalid(format!("it has a parameter in {declared}"))),
        }
    }
}

pub fn encode(text: &str) -> String {
    utf8_percent_encode(text, PERCENT_ENCODED).to_string()
}

impl Style {
    pub const JSON: Self = Self { name: StyleName::Json, explodes: false };

    /// Reads `style` and `explode`, from a parameter or from a form's `encoding`.
    pub fn of(declared: &Value, location: ParameterLocation) -> Result<Self> {
        use ParameterLocation::{Cookie, Header, Path, Query};
        let name = match (declared["style"].as_str(), location) {
            (None | Some("simple"), Path | Header) => StyleName::Simple,
            (Some("label"), Path) => StyleName::Label,
            (Some("matrix"), Path) => StyleName::Matrix,
            (None | Some("form"), Query | Cookie) => StyleName::Form,
            (Some("spaceDelimited"), Query) => StyleName::SpaceDelimited,
            (Some("pipeDelimited"), Query) => StyleName::PipeDelimited,
            (Some("deepObject"), Query) => StyleName::DeepObject,
            (Some(other), _) => return Err(Error::invalid(format!("the style `{other}` does not fit its parameter"))),
        };
        Ok(Self { name, explodes: declared["explode"].as_bool().unwrap_or(name == StyleName::Form) })
    }

    /// Returns the text for a path or a header. `escape` is applied to each name and value in it.
    pub fn text(self, name: &str, value: &Value, escape: fn(&str) -> String) -> String {
        let name = escape(name);
        let parts = self.parts(value, escape);
        match (self.name, self.explodes) {
            (StyleName::Label, true) => format!(".{}", parts.join(".")),
            (StyleName::Label, false) => format!(".{}", parts.join(",")),
            (StyleName::Matrix, true) if value.is_object() => format!(";{}", parts.join(";")),
            (StyleName::Matrix, true) => parts.iter().map(|part| format!(";{name}={part}")).collect(),
            (StyleName::Matrix, false) => format!(";{name}={}", parts.join(",")),
            _ => parts.join(","),
        }
    }

    /// Returns the encoded `name=value` pairs for a query, a form or cookies.
    pub fn pairs(self, name: &str, value: &Value) -> Vec<String> {
        if self.name == StyleName::DeepObject {
            return deep_pairs(name, value);
        }
        let name = encode(name);
        let parts = self.parts(value, encode);
        let delimiter = match self.name {
            _ if self.explodes && value.is_object() => return parts,
            _ if self.explodes => return parts.iter().map(|part| format!("{name}={part}")).collect(),
            StyleName::SpaceDelimited => "%20",
            StyleName::PipeDelimited => "%7C",
            _ => ",",
        };
        vec![format!("{name}={}", parts.join(delimiter))]
    }

    fn parts(self, value: &Value, escape: fn(&str) -> String) -> Vec<String> {
        let text = |value: &Value| escape(&value::text(value));
        match value {
            _ if self.name == StyleName::Json => vec![text(value)],
            Value::Object(fields) => {
                let pairs =
                    fields.iter().filter(|(_, field)| !field.is_null()).map(|(key, field)| [escape(key), text(field)]);
                if self.explodes { pairs.map(|pair| pair.join("=")).collect() } else { pairs.flatten().collect() }
            }
            _ => value::items(value).iter().filter(|item| !item.is_null()).map(text).collect(),
        }
    }
}

/// The standard defines one level. Deeper ones are written as Stripe, Rails and PHP read them.
fn deep_pairs(name: &str, value: &Value) -> Vec<String> {
    match value {
        Value::Null => Vec::new(),
        Value::Object(fields) => {
            fields.iter().flat_map(|(key, field)| deep_pairs(&format!("{name}[{key}]"), field)).collect()
        }
        Value::Array(items) => {
            (0..).zip(items).flat_map(|(index, item)| deep_pairs(&format!("{name}[{index}]"), item)).collect()
        }
        _ => vec![format!("{}={}", encode(name), encode(&value::text(value)))],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::json;

    #[test]
    fn each_style_writes_a_scalar_a_list_and_an_object() {
        let values = [json!("a/b"), json!([1, "x,y"]), json!({ "k": 1, "l": "&" })];
        for (style, explode, expected) in [
            ("simple", false, ["a%2Fb", "1,x%2Cy", "k,1,l,%26"]),
            ("simple", true, ["a%2Fb", "1,x%2Cy", "k=1,l=%26"]),
            ("label", false, [".a%2Fb", ".1,x%2Cy", ".k,1,l,%26"]),
            ("label", true, [".a%2Fb", ".1.x%2Cy", ".k=1.l=%26"]),
            ("matrix", false, [";p=a%2Fb", ";p=1,x%2Cy", ";p=k,1,l,%26"]),
            ("matrix", true, [";p=a%2Fb", ";p=1;p=x%2Cy", ";k=1;l=%26"]),
            ("form", false, ["p=a%2Fb", "p=1,x%2Cy", "p=k,1,l,%26"]),
            ("form", true, ["p=a%2Fb", "p=1&p=x%2Cy", "k=1&l=%26"]),
            ("spaceDelimited", false, ["p=a%2Fb", "p=1%20x%2Cy", "p=k%201%20l%20%26"]),
            ("pipeDelimited", false, ["p=a%2Fb", "p=1%7Cx%2Cy", "p=k%7C1%7Cl%7C%26"]),
            ("deepObject", true, ["p=a%2Fb", "p%5B0%5D=1&p%5B1%5D=x%2Cy", "p%5Bk%5D=1&p%5Bl%5D=%26"]),
        ] {
            let declared = json!({ "style": style, "explode": explode });
            let write = |value| match Style::of(&declared, ParameterLocation::Path) {
                Ok(style) => style.text("p", value, encode),
                Err(_) => Style::of(&declared, ParameterLocation::Query).unwrap().pairs("p", value).join("&"),
            };
            assert_eq!(values.each_ref().map(write), expected, "{declared}");
        }
    }
}
