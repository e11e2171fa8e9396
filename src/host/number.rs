//! `text.number`: numbers as people write them, such as `1.234,50 €` or `($12.00)`.

use std::sync::LazyLock;

use regex::Regex;
use serde::Deserialize;

use super::Table;
use crate::error::{Error, Result};
use crate::value::{self, Value};

const MAX_LENGTH: usize = 100;
/// A float keeps this many digits exactly.
const MAX_FLOAT_DIGITS: usize = 15;
/// The common codes of ISO 4217. With any three letters, `SKU 123` would be an amount.
const CURRENCY_CODES: &str = "AED|ARS|AUD|BGN|BRL|CAD|CHF|CLP|CNY|COP|CZK|DKK|EGP|EUR|GBP|HKD|HUF|IDR|ILS|INR|ISK|JPY|KES|\
                              KRW|MXN|MYR|NGN|NOK|NZD|PEN|PHP|PKR|PLN|RON|RSD|RUB|SAR|SEK|SGD|THB|TRY|TWD|UAH|USD|VND|ZAR";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "struct Options")]
struct NumberOptions {
    decimal: Option<char>,
}

pub fn register(table: &mut Table) {
    table.class(
        "NumberOptions",
        &[("decimal?: string", "`.` or `,`. Without it, a number such as `1.234` that could be either is an error.")],
    );
    table.pure(
        "text.number(text: string|number, options?: NumberOptions): number",
        "Reads an amount such as `1.234,50 €`, `12.50-` or `($1,200)`. A number is given back as it is.",
        |(text, options): (Value, Option<NumberOptions>)| match text {
            Value::Number(_) => Ok(text),
            Value::String(text) => parse(text.trim(), options.unwrap_or_default().decimal),
            _ => Err(Error::failed("it takes text or a number")),
        },
    );
}

fn parse(text: &str, decimal: Option<char>) -> Result<Value> {
    let not_a_number = || Error::failed(format!("{:?} is not a number", value::truncate(text, MAX_LENGTH)));
    let (is_negative, digits) = split_sign(text).ok_or_else(not_a_number)?;
    let plain = match (decimal, without_grouping(digits, '.'), without_grouping(digits, ',')) {
        (Some(other), ..) if !matches!(other, '.' | ',') => return Err(Error::failed("`decimal` is \".\" or \",\"")),
        (_, None, None) => return Err(not_a_number()),
        (Some('.'), Some(plain), _) | (Some(','), _, Some(plain)) => plain,
        (Some(mark), ..) => {
            return Err(Error::failed(format!("{text:?} is not a number with the decimal mark \"{mark}\"")));
        }
        (None, Some(with_point), Some(with_comma)) if with_point != with_comma => {
            return Err(Error::failed(format!("{text:?} could be {with_point} or {with_comma}"))
                .hint("pass `decimal`, which is \".\" or \",\""));
        }
        (None, Some(plain), _) | (None, _, Some(plain)) => plain,
    };
    let signed = format!("{}{plain}", if is_negative { "-" } else { "" });
    if let Ok(integer) = signed.parse::<i64>() {
        return Ok(integer.into());
    }
    let float = signed.parse().ok().and_then(value::number).ok_or_else(not_a_number)?;
    let whole_digits = plain.trim_start_matches('0').split(['.', 'e', 'E']).next().map_or(0, str::len);
    if whole_digits > MAX_FLOAT_DIGITS {
        return Err(Error::failed(format!("{text:?} has too many digits to be read exactly")));
    }
    Ok(float)
}

/// Takes off a currency and a sign, and returns whether the number is negative.
fn split_sign(text: &str) -> Option<(bool, &str)> {
    static AMOUNT: LazyLock<Regex> = LazyLock::new(|| {
        let currency = format!(r"(?:(?:[A-Z]{{0,2}}\p{{Sc}}|{CURRENCY_CODES}|kr\.?|zł|Kč)\s*)?");
        let digits = r"([.,]?[0-9](?:[0-9.,'’\s]*[0-9])?(?:[eE][-+]?[0-9]+)?)";
        let pattern = format!(r"^([-+−(]?)\s*{currency}([-+−(]?){digits}\s*([-)]?)\s*{currency}([-)]?)$");
        Regex::new(&pattern).expect("it is valid")
    });
    if text.len() > MAX_LENGTH {
        return None;
    }
    let (_, [first, second, digits, third, fourth]) = AMOUNT.captures(text)?.extract();
    match [first, second, third, fourth].concat().as_str() {
        "" | "+" => Some((false, digits)),
        "-" | "−" | "()" => Some((true, digits)),
        _ => None,
    }
}

/// Returns the digits as Rust writes a number, if they are valid with this decimal mark.
fn without_grouping(digits: &str, decimal: char) -> Option<String> {
    let (whole, fraction) = digits.split_once(decimal).map_or((digits, None), |(whole, rest)| (whole, Some(rest)));
    let is_group_mark = |c: char| c.is_whitespace() || ".,'’".contains(c);
    if fraction.is_some_and(|fraction| fraction.contains(is_group_mark)) {
        return None;
    }
    let groups: Vec<_> = match whole.chars().find(|c| is_group_mark(*c)) {
        Some(mark) => whole.split(mark).collect(),
        None => vec![whole],
    };
    if let [first, middle @ .., last] = groups.as_slice() {
        // India groups by two, except for the last three.
        let middle_is =
            |length| middle.iter().all(|group| group.len() == length) && (1..=length).contains(&first.len());
        let is_digits = groups.iter().all(|group| group.bytes().all(|byte| byte.is_ascii_digit()));
        if !is_digits || last.len() != 3 || first.starts_with('0') || !(middle_is(3) || middle_is(2)) {
            return None;
        }
    }
    let whole = groups.concat();
    Some(fraction.map_or(whole.clone(), |fraction| format!("{whole}.{fraction}")))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::value::json;

    #[test]
    fn amounts_are_read_as_they_are_written() {
        let texts = "-1234.5|-1,234.50|-1.234,50 €|1 234,50-|(1,234.50)|($1,234.50)|$(1,234.50)|-$1,234.50|CHF -1'234.50|\
                     −1\u{202f}234,5|1.234,50 EUR-|-1.2345e3|R$ -1.234,50";
        for text in texts.split('|') {
            assert_eq!(parse(text, None), Ok(json!(-1234.5)), "{text}");
        }
        assert_eq!(parse("12,34,567", None), Ok(json!(1_234_567)));
        assert_eq!(parse("0,125", None), Ok(json!(0.125)));
        assert_eq!(parse("9007199254740993", None), Ok(json!(9_007_199_254_740_993_i64)));
    }

    #[test]
    fn the_decimal_mark_decides_only_when_it_is_given() {
        assert_eq!(parse("1.234", None).unwrap_err().message(), "\"1.234\" could be 1.234 or 1234");
        assert_eq!(parse("1.234", Some(',')), Ok(json!(1234)));
        assert_eq!(parse("1.234", Some('.')), Ok(json!(1.234)));
        assert!(parse("12.50", Some(',')).unwrap_err().message().contains("with the decimal mark"));
    }

    #[test]
    fn other_text_is_refused() {
        for text in
            "|-|1,2,3|31.01.2027|12 34|--5|(5|5%|12.00 DR|SKU 123|1.234,567.8|NaN|1e999|99999999999999999999".split('|')
        {
            assert!(parse(text, None).is_err(), "{text}");
        }
    }
}
