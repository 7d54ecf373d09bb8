"""Build a model's request from a conversation. Start reading at `builder.py`.

- The *open request* is the user's last message. A `ContextRequest` is the caller's arguments.
- A `Layout` is the stored history, measured against the budget. An *item* is a summary or a turn.
- A *block* is text of ours: pinned notes, the profile, or what was recalled for one request.
- A `Draft` is the rendered request, and a *snapshot* is the journal's account of it, in ids.
- A draft that got a reply is the *base* of the next, which extends it or else starts afresh.
"""
