//! `identity/access.csv`, which says whose each phone number is. It is read for each message, so an edit counts at once.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::Path;

use crate::domain::Service;
use crate::error::{Context, Error, Location, Result};
use crate::tabular::{self, ReadOptions};
use crate::value::{self, Value};

const MAX_ROW_BYTES: usize = 64 << 10;

#[derive(Default)]
pub struct Roster {
    /// The addresses given for each number, which has only digits. A number with several is nobody's.
    emails: BTreeMap<String, BTreeSet<String>>,
    /// A row with a mistake is left out, and the others work.
    pub problems: Vec<Error>,
}

impl Roster {
    pub fn read(root: &Path) -> Result<Self> {
        let file =
            File::open(root.join(Service::ROSTER_FILE)).context(|| format!("cannot read {}", Service::ROSTER_FILE));
        let file = file.map_err(|error| error.hint("create it, with the columns phone and email"))?;
        let at_file = |error: Error| error.at(Location::new(Service::ROSTER_FILE, None));
        let mut roster = Self::default();
        for row in tabular::read_csv(file, &ReadOptions::default(), MAX_ROW_BYTES).map_err(at_file)? {
            let row = row.map_err(at_file)?;
            if let Err(problem) =
                roster.add(&cell(&row, "phone").map_err(at_file)?, &cell(&row, "email").map_err(at_file)?)
            {
                roster.problems.push(at_file(problem));
            }
        }
        Ok(roster)
    }

    fn add(&mut self, phone: &str, email: &str) -> Result<()> {
        let email = email.to_lowercase();
        if phone.is_empty() {
            return Ok(());
        }
        let Some(digits) = international_digits(phone) else {
            let hint = "write it with its country code, such as +49 151 2345678, in a cell that is formatted as text";
            return Err(Error::invalid(format!("\"{phone}\", the phone of {email}, is not a whole number")).hint(hint));
        };
        if !email.contains('@') {
            return Err(Error::invalid(format!("{phone} has no mail address beside it")));
        }
        let owners = self.emails.entry(digits).or_default();
        if owners.insert(email) && owners.len() > 1 {
            return Err(Error::invalid(format!("{phone} is given for two people, so it works for neither")));
        }
        Ok(())
    }

    pub fn email_of(&self, phone: &str) -> Option<String> {
        self.emails.get(phone).filter(|owners| owners.len() == 1)?.first().cloned()
    }

    pub fn phone_of(&self, email: &str) -> Option<&str> {
        let is_theirs =
            |(_, owners): &(&String, &BTreeSet<String>)| owners.len() == 1 && owners.contains(&email.to_lowercase());
        self.emails.iter().find(is_theirs).map(|(phone, _)| phone.as_str())
    }
}

fn cell(row: &Value, column: &str) -> Result<String> {
    let is_wanted = |(name, _): &(&String, &Value)| name.trim().replace('-', "").eq_ignore_ascii_case(column);
    let (_, cell) = row
        .as_object()
        .into_iter()
        .flatten()
        .find(is_wanted)
        .ok_or_else(|| Error::invalid(format!("it has no column `{column}`")))?;
    Ok(if cell.is_null() { String::new() } else { value::text(cell).trim().to_owned() })
}

/// A spreadsheet turns a long number into 4.91512E+12, which has lost its last digits.
fn international_digits(phone: &str) -> Option<String> {
    let phone = phone.replace("(0)", "");
    let is_plain = phone.chars().all(|c| !c.is_alphabetic() && c != ',');
    let digits: String = phone.chars().filter(char::is_ascii_digit).collect();
    let digits = digits.strip_prefix("00").unwrap_or(&digits);
    (is_plain && !digits.starts_with('0') && (7..=15).contains(&digits.len())).then(|| digits.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Roster> {
        let root = tempfile::tempdir().unwrap();
        std::fs::create_dir(root.path().join("identity")).unwrap();
        std::fs::write(root.path().join(Service::ROSTER_FILE), text).unwrap();
        Roster::read(root.path())
    }

    #[test]
    fn a_number_is_found_however_it_was_typed_and_saved() {
        for phone in [
            "+49 151 2345678",
            "0049-151-2345678",
            "+49 (0) 151 234.5678",
            "'+491512345678",
            "\u{202a}+49\u{a0}151 2345678",
        ] {
            for file in [
                "phone,email\nPHONE,ana@x.example",
                "\u{feff}Staff\r\n\r\nName;E-Mail; Phone\r\nAna;Ana@X.example;PHONE\r\nBo;bo@x.example;\r\n",
            ] {
                let roster = read(&file.replace("PHONE", phone)).unwrap();
                assert_eq!(
                    (roster.email_of("491512345678").as_deref(), roster.problems.len()),
                    (Some("ana@x.example"), 0),
                    "{phone} {file}"
                );
            }
        }
    }

    #[test]
    fn a_doubtful_row_admits_nobody_and_is_named() {
        let rows = "phone,email\n4.91512E+12,a@x\n0151 2345678,b@x\n15550001,c@x\n+1 555 0001,d@x\n15550002,local\n15550003,e@x";
        let roster = read(rows).unwrap();
        assert_eq!(roster.problems.len(), 4);
        assert_eq!(
            ["a@x", "b@x", "c@x", "d@x", "local", "e@x"].map(|email| roster.phone_of(email).is_some()),
            [false, false, false, false, false, true]
        );
        assert_eq!(read("mobile,email\n1,a@x").err().unwrap().message(), "it has no column `phone`");
    }
}
