"""Stand-ins for Slack and WhatsApp, at the wire. Each refuses what its service is documented to refuse.

`test_messaging_stand_ins.py` checks them with Slack's own SDK and with pywa.
"""

from .service import PEOPLE
from .slack import Slack
from .whatsapp import WhatsApp

__all__ = ["PEOPLE", "Slack", "WhatsApp"]
