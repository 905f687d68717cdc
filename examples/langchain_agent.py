"""A LangChain agent through the gateway, on Chat Completions. Start `prebrief serve` first."""

import os

from langchain.agents import create_agent
from langchain_core.messages import AIMessageChunk
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver


def order_status(number: int) -> str:
    """Look up where an order is."""
    return f"Order {number} left the warehouse today."


model = ChatOpenAI(
    model=os.environ["MODEL"],
    base_url=os.environ.get("GATEWAY", "http://127.0.0.1:8000") + "/openai/v1",
    api_key=os.environ.get("GATEWAY_KEY", "none-yet"),
    default_headers={"Prebrief-User": "ana"},
)
agent = create_agent(model, [order_status], system_prompt="You work in a bike shop.", checkpointer=InMemorySaver())

for question in ("Where is order 1042?", "When will it arrive?"):
    asked = {"messages": [{"role": "user", "content": question}]}
    for chunk, _ in agent.stream(asked, {"configurable": {"thread_id": "1"}}, stream_mode="messages"):
        if isinstance(chunk, AIMessageChunk):
            print(chunk.text, end="", flush=True)
    print()
