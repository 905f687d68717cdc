"""Match a file's column or key names to an event's fields."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from prebrief.importers.document import folded

# In order of preference, without case, spaces or punctuation.
_NAMES = {
    "conversation": "conversation conversationid chatid threadid sessionid ticketid dialogid dialogueid convid "
    "channelid roomid caseid chat thread session ticket channel room",
    "text": "text message body content messagetext messagebody messagecontent textcontent plainbody bodytext msg "
    "utterance comment commentbody",
    "role": "role senderrole authorrole speakerrole messagerole sendertype authortype",
    "id": "id messageid msgid eventid commentid messagesid uuid",
    "at": "at timestamp createdat sentat datetime created createtime createdtime createdon createddate datecreated "
    "datesent sentdate senttime sent messagetime timestampms epoch unixtime ts time",
    "date": "date messagedate day",
    "user": "user userid customerid senderid authorid",
    "speaker": "speaker sender author from speakername sendername authorname fromname displayname username name",
    "tool_calls": "toolcalls",
    "tool_call_id": "toolcallid",
    "reply_to": "replyto",
    "extra": "extra",
    "is_group": "isgroup",
    "is_temporary": "istemporary",
    "private": "private isprivate internal isinternal internalnote privatenote isnote",
    "public": "public ispublic",
    "type": "type messagetype commenttype parttype visibility",
    "direction": "direction",
    "by_user": "iscreatedbyuser isuser ishuman fromuser",
    "by_assistant": "isbot isassistant isai frombot",
}
_RANKED = {target: names.split() for target, names in _NAMES.items()}
_UTC_SUFFIX = re.compile(r"(?<=.)(utc|gmt)$")
CHAT_LISTS = ("messages", "chat_messages", "conversations")


def plain(name: str) -> str:
    return re.sub(r"[\W_]+", "", folded(name))


def says_utc(name: str) -> bool:
    return bool(_UTC_SUFFIX.search(plain(name)))


def match_columns(names: Sequence[str], chosen: Mapping[str, str], guess: bool = True) -> dict[str, str]:
    """Field to name. What the user chose comes first, and a name that was chosen means nothing else."""
    exact: dict[str, str] = {}
    for name in names:
        exact.setdefault(plain(name), name)
    found = {target: exact[plain(name)] for target, name in chosen.items() if plain(name) and plain(name) in exact}
    found |= {target: name for target, name in chosen.items() if name and name in names}
    if not guess:
        return found
    free = {_UTC_SUFFIX.sub("", key): name for key, name in exact.items() if name not in found.values()}
    for target, ranked in _RANKED.items():
        if (
            target not in found
            and chosen.get(target) != ""
            and (key := next((key for key in ranked if key in free), None))
        ):
            found[target] = free[key]
    if "date" in found and "at" not in found and chosen.get("at") != "":
        found["at"] = found.pop("date")
    return found


def stands_alone(item: Any) -> bool:
    """Whether an item of a list is a whole chat or names its chat, and so needs nothing from around the list."""
    if not isinstance(item, dict):
        return False
    if is_slack_message(item):
        return True
    return any(key in item for key in (*CHAT_LISTS, "mapping", "chat")) or "conversation" in match_columns(
        list(item), {}
    )


def is_slack_message(record: Mapping[str, Any]) -> bool:
    return record.get("type") == "message" and "ts" in record and not {"conversation", "role"} & record.keys()
