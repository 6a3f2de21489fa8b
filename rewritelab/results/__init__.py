"""Results as JSON holds them. Reports are made from that form, so they can be made again later."""

JSON_FORMAT = 1
