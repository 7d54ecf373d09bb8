"""Find a session's scope and its predecessor in the host's database."""

from collections.abc import Iterator
from typing import Any

import attrs

from lossless_memory.adapter import Json

_OWNER_PLATFORMS = ("cli", "tui", "desktop", "acp")


@attrs.frozen(kw_only=True)
class Origin:
    """What the host says of an agent. `key` is the gateway's name for a chat, or a user in one."""

    platform: str = "cli"
    key: str | None = None
    database: Any = attrs.field(default=None, repr=False)

    def scope(self, session: str) -> str:
        """Return the scope for a session: a gateway chat's, the owner's, or else one of its own.

        Agents that compress or run a subtask get no key from the gateway, so theirs is looked up.
        """
        rows = list(self._ancestry(session))
        for key in (self.key, *(row.get("session_key") for row in rows)):
            if key:
                return str(key)
        root = rows[-1] if rows else {"id": session, "source": self.platform}
        local = self.platform in (*_OWNER_PLATFORMS, "subagent")
        owned = local and root["source"] in _OWNER_PLATFORMS
        return "default" if owned else f"session:{root['id']}"

    def predecessor(self, session: str) -> str | None:
        """Return the session that this one was branched or rotated from."""
        rows = list(self._ancestry(session))
        if len(rows) < 2:
            return None
        settings = str(rows[0].get("model_config"))
        rotated = rows[1].get("end_reason") == "compression" and self.platform != "subagent"
        return str(rows[1]["id"]) if rotated or "_branched_from" in settings else None

    def names(self, session: str) -> list[str]:
        """Return the ids, keys and platforms of a session and of those that it came from."""
        columns = ("id", "session_key", "source")
        recorded = (row.get(column) for row in self._ancestry(session) for column in columns)
        return [name for name in (session, self.key, self.platform, *recorded) if name]

    def _ancestry(self, session: str | None) -> Iterator[Json]:
        seen = set()
        while self.database and session and session not in seen:
            seen.add(session)
            row = self.database.get_session(session)
            if row is None:
                return
            yield row
            session = row.get("parent_session_id")
