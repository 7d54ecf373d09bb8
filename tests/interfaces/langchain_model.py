"""A scripted chat model for the LangChain tests."""

from langchain_core.language_models import BaseChatModel
from langchain_core.outputs import ChatGeneration, ChatResult

THREAD = {"configurable": {"thread_id": "chat"}}


class ScriptedModel(BaseChatModel):
    """Answers with what a subclass's `reply` returns."""

    requests: list = []  # noqa: RUF012
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *_, **options):
        return ChatResult(generations=[ChatGeneration(message=self.reply(messages))])
