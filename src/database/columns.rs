//! PostgreSQL's binary values as JSON.

use std::error::Error as StdError;
use std::fmt::Write;

use jiff::civil::DateTime;
use jiff::{SignedDuration, Span};
use postgres_protocol::types as wire;
use tokio_postgres::fallible_iterator::FallibleIterator;
use tokio_postgres::types::{FromSql, Kind, Type};

use crate::value::{self, Value};

type Decoded<T> = Result<T, Box<dyn StdError + Sync + Send>>;

/// PostgreSQL counts time from here.
const EPOCH: DateTime = DateTime::constant(2000, 1, 1, 0, 0, 0, 0);

pub struct Cell(pub Value);

impl FromSql<'_> for Cell {
    fn from_sql(kind: &Type, raw: &[u8]) -> Decoded<Self> {
        decode(kind, raw).map(Self)
    }

    fn from_sql_null(_: &Type) -> Decoded<Self> {
        Ok(Self(Value::Null))
    }

    fn accepts(_: &Type) -> bool {
        true
    }
}

fn decode(kind: &Type, raw: &[u8]) -> Decoded<Value> {
    Ok(match *kind {
        Type::BOOL => wire::bool_from_sql(raw)?.into(),
        Type::INT2 => wire::int2_from_sql(raw)?.into(),
        Type::INT4 => wire::int4_from_sql(raw)?.into(),
        Type::INT8 => wire::int8_from_sql(raw)?.into(),
        Type::OID => wire::oid_from_sql(raw)?.into(),
        // Through text, so that 0.1 does not become 0.10000000149.
        Type::FLOAT4 => float(wire::float4_from_sql(raw)?.to_string().parse()?),
        Type::FLOAT8 => float(wire::float8_from_sql(raw)?),
        Type::NUMERIC => numeric(raw)?.into(),
        Type::BYTEA | Type::CHAR | Type::XML => value::from_bytes(raw.to_vec()),
        Type::JSON => serde_json::from_slice(raw)?,
        // The first byte is the format's version.
        Type::JSONB => serde_json::from_slice(raw.get(1..).unwrap_or_default())?,
        Type::UUID => uuid::Uuid::from_slice(raw)?.to_string().into(),
        Type::TIMESTAMPTZ | Type::TIMESTAMP => timestamp(wire::timestamp_from_sql(raw)?)?.into(),
        Type::DATE => date(wire::date_from_sql(raw)?)?.into(),
        Type::TIME => time_of_day(wire::time_from_sql(raw)?)?.into(),
        Type::INTERVAL => interval(raw)?.into(),
        Type::INET | Type::CIDR => network(raw)?.into(),
        Type::VOID => Value::Null,
        _ => match kind.kind() {
            Kind::Array(item_kind) => array(item_kind, raw)?,
            Kind::Domain(base) => decode(base, raw)?,
            Kind::Enum(_) => wire::text_from_sql(raw)?.into(),
            _ if <&str>::accepts(kind) => <&str>::from_sql(kind, raw)?.into(),
            _ => return Err(format!("its type `{}` cannot be read", kind.name()).into()),
        },
    })
}

fn float(float: f64) -> Value {
    value::number(float).unwrap_or_else(|| float.to_string().replace("inf", "Infinity").into())
}

/// The value is a list of digits in base 10,000. `weight` is the power of the first.
fn numeric(raw: &[u8]) -> Decoded<String> {
    let words: Vec<_> = raw.as_chunks().0.iter().map(|pair| u16::from_be_bytes(*pair)).collect();
    let [_count, weight, sign, scale, digits @ ..] = words.as_slice() else { return Err("it is too short".into()) };
    let mut text = match sign {
        0x0000 => String::new(),
        0x4000 => "-".to_owned(),
        0xd000 => return Ok("Infinity".into()),
        0xf000 => return Ok("-Infinity".into()),
        _ => return Ok("NaN".into()),
    };
    let weight = i32::from(weight.cast_signed());
    let digit_at = |power: i32| usize::try_from(weight - power).ok().and_then(|index| digits.get(index)).unwrap_or(&0);
    write!(text, "{}", digit_at(weight.max(0)))?;
    for power in (0..weight).rev() {
        write!(text, "{:04}", digit_at(power))?;
    }
    if *scale > 0 {
        text.push('.');
        let length = text.len() + usize::from(*scale);
        for place in 1..=i32::from(scale.div_ceil(4)) {
            write!(text, "{:04}", digit_at(-place))?;
        }
        text.truncate(length);
    }
    Ok(text)
}

fn timestamp(microseconds: i64) -> Decoded<String> {
    Ok(match microseconds {
        i64::MAX => "infinity".into(),
        i64::MIN => "-infinity".into(),
        _ => format!("{}Z", EPOCH.checked_add(SignedDuration::from_micros(microseconds))?),
    })
}

fn date(days: i32) -> Decoded<String> {
    Ok(match days {
        i32::MAX => "infinity".into(),
        i32::MIN => "-infinity".into(),
        _ => EPOCH.date().checked_add(Span::new().try_days(days)?)?.to_string(),
    })
}

fn time_of_day(microseconds: i64) -> Decoded<String> {
    let time = EPOCH.checked_add(SignedDuration::from_micros(microseconds))?;
    Ok(if time.date() == EPOCH.date() { time.time().to_string() } else { "24:00:00".into() })
}

/// Returns an ISO 8601 duration. As in PostgreSQL, each part has its own sign.
fn interval(raw: &[u8]) -> Decoded<String> {
    let raw: [u8; 16] = raw.try_into()?;
    let seconds = i64::from_be_bytes(raw[..8].try_into()?) as f64 / 1e6;
    let days = i32::from_be_bytes(raw[8..12].try_into()?);
    let months = i32::from_be_bytes(raw[12..].try_into()?);
    let part = |count: i32, unit: char| if count == 0 { String::new() } else { format!("{count}{unit}") };
    let time = if seconds == 0.0 && (days, months) != (0, 0) { String::new() } else { format!("T{seconds}S") };
    Ok(format!("P{}{}{time}", part(months, 'M'), part(days, 'D')))
}

fn network(raw: &[u8]) -> Decoded<String> {
    let network = wire::inet_from_sql(raw)?;
    let is_single_host = network.netmask() == if network.addr().is_ipv4() { 32 } else { 128 };
    Ok(if is_single_host { network.addr().to_string() } else { format!("{}/{}", network.addr(), network.netmask()) })
}

fn array(item_kind: &Type, raw: &[u8]) -> Decoded<Value> {
    let array = wire::array_from_sql(raw)?;
    let mut items: Vec<_> = array.values().map(|item| Ok(Cell::from_sql_nullable(item_kind, item)?.0)).collect()?;
    let lengths: Vec<_> = array.dimensions().map(|dimension| Ok(dimension.len.max(1) as usize)).collect()?;
    for length in lengths.iter().skip(1).rev() {
        items = items.chunks(*length).map(Value::from).collect();
    }
    Ok(items.into())
}
