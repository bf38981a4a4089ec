import json

import pytest
from crewai import LLM, Agent, Crew, CrewOutput, Task

from adapters.policy import SECRET, control_at
from agent_control_specification import guard_crewai_crew
from support import blocked


def crew_of(model, description="Answer {question}", **options):
    llm = LLM(model="gpt-4o", base_url=model.url, api_key="none")
    agent = Agent(role="support", goal="help", backstory="none", llm=llm)
    task = Task(description=description, expected_output="text", agent=agent)
    return Crew(agents=[agent], tasks=[task], **options)


@pytest.mark.parametrize("method", [None, "kickoff", "kickoff_async"])
async def test_the_inputs_and_the_output_are_redacted(model, method):
    model.replies += [f"It is {SECRET}"]
    control = control_at("input", "output")
    crew = guard_crewai_crew(control, crew_of(model), method_name=method)
    output = await getattr(crew, method or "akickoff")(inputs={"question": SECRET})
    assert control.snapshots("input")[0]["input"] == {"question": SECRET}
    assert "Answer [hidden]" in json.dumps(model.requests)
    assert isinstance(output, CrewOutput)
    assert output.raw == "It is [hidden]"
    assert SECRET not in output.model_dump_json()


async def test_a_crew_without_inputs_is_judged(model):
    model.replies += ["forbidden"]
    control = control_at("output")
    with blocked("forbidden", "output"):
        await guard_crewai_crew(control, crew_of(model, "Say hello")).akickoff()
    assert control.snapshots("input")[0]["input"] is None


async def test_denied_inputs_reach_no_model(model):
    crew = guard_crewai_crew(crew_of(model), control=control_at("input"))
    with blocked("forbidden", "input"):
        await crew.akickoff({"question": "forbidden"})
    assert model.requests == []


async def test_other_ways_to_run_are_refused(model):
    crew = guard_crewai_crew(control_at(), crew_of(model))
    others = {name for name in dir(Crew) if "kickoff" in name and name[0] != "_"} - {"akickoff"}
    assert "kickoff_for_each" in others
    for route in (*others, "train", "test", "replay", "copy", "fork"):
        with blocked("adapter_unsupported"):
            getattr(crew, route)()
    with blocked("adapter_unsupported"):
        await crew.akickoff({"question": "hi"}, {"notes": "notes.txt"})
    with blocked("adapter_unsupported"):
        await crew.akickoff(inputs={"question": "hi"}, from_checkpoint="saved")
    crew.stream = True
    with blocked("adapter_unsupported"):
        await crew.akickoff({"question": "hi"})
    assert model.requests == []
