"""An agent's loop, in which the model looks up a detail that its context no longer shows."""

import json

from lossless_memory import Memory


def model(messages: list[dict], tools: list[dict]) -> dict:
    """Stands in for a provider's `chat.completions.create(messages=..., tools=...)`."""
    if messages[-1]["role"] == "user":
        search = {"name": "lcm_grep", "arguments": '{"pattern": "door code", "limit": 1}'}
        call = {"id": "call_1", "type": "function", "function": search}
        return {"role": "assistant", "content": None, "tool_calls": [call]}
    [found] = json.loads(messages[-1]["content"])["results"]
    return {"role": "assistant", "content": f"You said: {found['content']}"}


with Memory.open("memory://", embedder=None) as memory:
    chat = memory.conversation("support")
    chat.append({"role": "user", "content": "The door code is 4711."})
    chat.extend({"role": "user", "content": f"Order {n} has shipped."} for n in range(200))
    chat.append({"role": "user", "content": "How do I get in?"})

    tools = memory.tools(starter=True, conversation=chat.id)
    while True:
        reply = model(chat.context(1_000).messages, tools.schemas())
        chat.append(reply)
        if not reply.get("tool_calls"):
            break
        for call in reply["tool_calls"]:
            result = tools.call(call["function"]["name"], call["function"]["arguments"])
            text = json.dumps(result, ensure_ascii=False)
            chat.append({"role": "tool", "tool_call_id": call["id"], "content": text})
    print(reply["content"])
