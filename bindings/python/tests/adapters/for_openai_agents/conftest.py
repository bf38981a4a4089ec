import agents
import openai
import pytest
from agents import Agent, function_tool
from policy import SECRET


@pytest.fixture
def lookup(ran):
    @function_tool
    def lookup(query: str) -> dict:
        ran.append(query)
        return {"found": SECRET if query == "key" else "forbidden" if query == "leak" else query}

    return lookup


@pytest.fixture
def new_agent(model, lookup):
    client = openai.AsyncOpenAI(base_url=model.url, api_key="key", max_retries=0)

    def new_agent(name="helper", api=agents.OpenAIResponsesModel, wrap=lambda c: c, **fields):
        return Agent(name, model=api("m", wrap(client)), **{"tools": [lookup]} | fields)

    return new_agent
