"""The class behind each kind of channel."""

from prebrief.pipeline.adapters.channels.base import Channel
from prebrief.pipeline.adapters.channels.outgoing import OutgoingWebhook
from prebrief.pipeline.adapters.channels.slack import Slack
from prebrief.pipeline.adapters.channels.telegram import Telegram
from prebrief.pipeline.adapters.channels.twilio import Twilio
from prebrief.schemas.settings.general import Settings

_KINDS: dict[str, type[Channel]] = {"twilio": Twilio, "telegram": Telegram, "slack": Slack, "webhook": OutgoingWebhook}


def channel_named(name: str, settings: Settings) -> Channel:
    return _KINDS[settings.channels[name].kind](name, settings)


def channels_of(settings: Settings) -> dict[str, Channel]:
    """Raises SettingsError if any lacks a secret."""
    return {name: channel_named(name, settings) for name in settings.channels}
