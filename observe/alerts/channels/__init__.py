"""One module for each way of delivering a message. To add one, write its module and list it here."""

from observe.alerts.channels import email, pagerduty, slack, teams, webhook

CHANNELS = {
    channel.name: channel
    for channel in (email.CHANNEL, slack.CHANNEL, teams.CHANNEL, pagerduty.CHANNEL, webhook.CHANNEL)
}
ROUTE_FIELDS = [field for channel in CHANNELS.values() for field in channel.fields]
