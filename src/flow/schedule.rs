//! When a schedule is due. A *slot* is a time that its cron expression matches.

use croner::Cron;
use croner::errors::CronError;
use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;

use crate::clock::Millis;
use crate::domain::Schedule;

impl Schedule {
    /// As in Vixie cron, a list or a range of hours names times of day. Only `*` and `/` make an interval.
    pub fn parse_cron(text: &str) -> Result<Cron, CronError> {
        CronParser::builder().fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(text.trim())
    }

    /// Returns the first slot after `time`. On a day when the clocks change, a time of day still has one slot:
    /// the first if it comes twice, and the end of the gap if it is skipped.
    pub fn next_after(&self, time: Millis) -> Option<Millis> {
        let after = Timestamp::from_second(time.div_euclid(1000)).ok()?.to_zoned_datetime(self.zone.clone());
        self.cron.find_next_occurrence(&after, false).ok().map(|next| next.timestamp().as_millisecond())
    }

    pub fn zone_name(&self) -> &str {
        self.zone.iana_name().unwrap_or("UTC")
    }

    /// If this text changes, the schedule counts as a new one, which has missed no slot.
    pub fn identity(&self) -> String {
        format!("{} {}", self.text, self.zone_name())
    }

    pub fn upcoming(&self, time: Millis) -> impl Iterator<Item = Millis> {
        std::iter::successors(self.next_after(time), |slot| self.next_after(*slot))
    }

    /// Formats a slot in the schedule's time zone.
    pub fn format_slot(&self, slot: Millis) -> String {
        let zoned = Timestamp::from_millisecond(slot).unwrap_or_default().to_zoned_datetime(self.zone.clone());
        zoned.strftime("%Y-%m-%dT%H:%M:%S%:z").to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn slots(cron: &str, from: &str, count: usize) -> Vec<String> {
        let zone = jiff::tz::TimeZone::get("Europe/Berlin").unwrap();
        let schedule = Schedule { text: cron.into(), cron: Schedule::parse_cron(cron).unwrap(), zone };
        let from = from.parse::<Timestamp>().unwrap().as_millisecond();
        schedule.upcoming(from).take(count).map(|slot| schedule.format_slot(slot)).collect()
    }

    #[test]
    fn half_past_two_comes_once_on_both_days_that_the_clocks_change() {
        assert_eq!(
            slots("30 2 * * *", "2027-03-27T00:00Z", 3),
            ["2027-03-27T02:30:00+01:00", "2027-03-28T03:00:00+02:00", "2027-03-29T02:30:00+02:00"]
        );
        assert_eq!(
            slots("30 2 * * *", "2027-10-30T12:00Z", 2),
            ["2027-10-31T02:30:00+02:00", "2027-11-01T02:30:00+01:00"]
        );
    }

    #[test]
    fn lists_and_ranges_name_times_of_day() {
        for cron in ["30 2,14 * * *", "30 2-3 * * *", "0,30 2 * * *"] {
            assert_eq!(slots(cron, "2027-03-28T00:45Z", 1), ["2027-03-28T03:00:00+02:00"], "{cron}");
            let autumn = slots(cron, "2027-10-30T23:45Z", 4);
            assert_eq!(autumn.iter().filter(|slot| slot.starts_with("2027-10-31T02:30")).count(), 1, "{autumn:?}");
        }
        assert_eq!(slots("0,30 2 * * *", "2027-03-28T00:45Z", 2)[1], "2027-03-29T02:00:00+02:00");
    }

    #[test]
    fn an_interval_goes_on_through_the_repeated_hour() {
        assert_eq!(
            slots("30 * * * *", "2027-10-31T00:00Z", 2),
            ["2027-10-31T02:30:00+02:00", "2027-10-31T02:30:00+01:00"]
        );
    }

    #[test]
    fn a_server_that_starts_in_the_repeated_hour_does_not_repeat_the_slot() {
        assert_eq!(slots("30 2 * * *", "2027-10-31T01:10Z", 1), ["2027-11-01T02:30:00+01:00"]);
    }
}
