# Guards a coding agent through `acs hook`. Check it with `acs validate` and `acs test`.
agent_control_specification_version: "0.3.1-beta"

policies:
  coding_agent: {type: rego, bundle: ./policy, query: data.coding_agent.verdict}

# There is no list of tools, so every tool is judged, whatever its name.
intervention_points:
  input: # a prompt
    policy_target: $.input
    policy: {id: coding_agent}
  pre_tool_call:
    policy_target: $.tool_call.args
    policy: {id: coding_agent}
  post_tool_call:
    policy_target: $.tool_result
    policy: {id: coding_agent}
