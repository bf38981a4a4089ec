import pytest
from calling import done
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from policy import SECRET


@pytest.fixture
def lookup(ran):
    @tool
    def lookup(query: str) -> dict:
        """Looks something up."""
        ran.append(query)
        return {"found": SECRET if query == "key" else "forbidden" if query == "leak" else query}

    return lookup


@pytest.fixture
def chat(model):
    return ChatOpenAI(model="m", base_url=model.url, api_key="key", max_retries=0)


@pytest.fixture(params=["invoke", "ainvoke"])
def invoke(request):
    return lambda runnable, *args, **keys: done(getattr(runnable, request.param)(*args, **keys))
