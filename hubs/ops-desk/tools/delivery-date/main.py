"""Arguments come as JSON on stdin, and what is printed is the result."""

import json
import sys
from datetime import date, timedelta

SATURDAY = 5


def arrival(day: date, working_days: int) -> date:
    while working_days > 0:
        day += timedelta(days=1)
        working_days -= day.weekday() < SATURDAY
    return day


args = json.load(sys.stdin)
try:
    print(arrival(date.fromisoformat(args["ordered"]), args["working_days"]))
except ValueError:
    sys.exit("`ordered` is a day such as 2027-01-04")
