"""Every way into a memory, each as a host that keeps its own copy and hands it over again."""

import asyncio
from itertools import count

from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel

from lossless_memory.interfaces.langchain import LosslessMiddleware
from lossless_memory.interfaces.openai_agents import LosslessSession
from tests.importing.transcripts.samples import event, write
from tests.support import assistant, system, user

PROMPT = system("Be brief.")


class Host:
    """`say` adds a user's message with its reply, and `replay` hands over all that it holds."""

    def __init__(self, folder):
        self.name = type(self).__name__
        self.file = folder / f"{self.name}.jsonl"
        self.held = []
        self.calls = count()

    def say(self, memory, text):
        self.held += self.turn(text)
        self.replay(memory)

    def turn(self, text):
        return [user(text), assistant("Noted.")]


class Appends(Host):
    """Numbers its messages, and starts again from 0 when its conversation is gone."""

    def say(self, memory, text):
        chat = memory.conversation(self.name)
        used = {message.external_id for message in chat.messages()}
        free = next(str(n) for n in count() if str(n) not in used)
        self.held.append(user(text, id=free))
        chat.append(self.held[-1])

    def replay(self, memory):
        memory.conversation(self.name).extend(self.held)


class Syncs(Host):
    def replay(self, memory):
        if self.held:
            memory.conversation(self.name).sync([PROMPT, *self.held])


class LivesOnContexts(Host):
    """Holds our last context in place of its history, in another format each time."""

    def say(self, memory, text):
        chat = memory.conversation(self.name)
        chat.sync([*self.held, user(text, name="Ana"), assistant("Noted.")])
        format = ("anthropic", "gemini", "responses")[next(self.calls) % 3]
        self.held = chat.context(2_000, format=format, query=text, profile=True).messages

    def replay(self, memory):
        memory.conversation(self.name).sync(self.held)


class ImportsAFile(Host):
    def replay(self, memory):
        if self.held:
            memory.import_file(write(self.file, self.held), redact=next(self.calls) % 2 == 0)


class ImportsMemories(Host):
    def turn(self, text):
        return [{"id": f"m{len(self.held)}", "memory": text}]

    def replay(self, memory):
        if self.held:
            file = write(self.file, [{"results": self.held}])
            memory.import_file(file, redact=next(self.calls) % 2 == 0)


class WritesALog(Host):
    """Claude Code, whose hook imports the log after each turn."""

    def turn(self, text):
        numbered = enumerate(super().turn(text), len(self.held))
        return [event(f"u{n}", m, parentUuid=f"u{n - 1}" if n else None) for n, m in numbered]

    def replay(self, memory):
        if self.held:
            memory.import_log(write(self.file, self.held))


class ForksItsLog(Host):
    """Codex, which copies the history into a fork's log under new times."""

    session = 0

    def say(self, memory, text):
        self.session += 1
        super().say(memory, text)

    def replay(self, memory):
        said = [message["content"] for message in self.held]
        day, original = f"2020-01-{self.session:02}", f"{self.session - 1:08}"
        if said:
            log = codex_log(f"{self.session:08}", day, said, forked_from_id=original)
            memory.import_log(write(self.file, log))


class RunsLangChain(Host):
    """Keeps an agent's messages itself, and names no thread."""

    def say(self, memory, text):
        model = GenericFakeChatModel(messages=iter(["Noted."]))
        agent = create_agent(model, middleware=[LosslessMiddleware(memory, tools=False)])
        self.held = agent.invoke({"messages": [*self.held, user(text)]})["messages"]

    def replay(self, memory):
        if self.held:
            self.say(memory, "Go on.")


class HasASession(Host):
    """The OpenAI Agents SDK, which keeps no copy."""

    def say(self, memory, text):
        asyncio.run(LosslessSession(self.name, memory).add_items(self.turn(text)))

    def replay(self, memory):
        asyncio.run(LosslessSession(self.name, memory).get_items())


def codex_log(session, day, said, **header):
    def item(n, text):
        role, kind = ("assistant", "output_text") if n % 2 else ("user", "input_text")
        payload = {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}
        return {"timestamp": f"{day}T09:01:{n:02}Z", "type": "response_item", "payload": payload}

    header |= {"id": session, "timestamp": f"{day}T09:00:00Z"}
    return [{"type": "session_meta", "payload": header}, *(item(*each) for each in enumerate(said))]


HOSTS = Host.__subclasses__()
