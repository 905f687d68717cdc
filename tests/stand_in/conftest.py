import anthropic
import openai
import pytest


@pytest.fixture
def sdk(model):
    """The `create` method of each API. The SDKs hold every answer to their types."""
    strict = {"api_key": "none", "max_retries": 0, "_strict_response_validation": True}
    with (
        openai.OpenAI(base_url=model.base_url, **strict) as gpt,
        anthropic.Anthropic(base_url=model.base_url.removesuffix("/v1"), **strict) as claude,
    ):
        yield {
            "openai": gpt.chat.completions.create,
            "responses": gpt.responses.create,
            "anthropic": claude.messages.create,
            "embeddings": gpt.embeddings.create,
        }
