agent_control_specification_version: "0.3.1-beta"
policies:
  desk: {type: rego, bundle: ./policy, query: data.desk.verdict}

intervention_points:
  input: {policy_target: $.input, policy: {id: desk}}
  output: {policy_target: $.output, policy: {id: desk}}
  pre_tool_call:
    policy_target: $.tool_call.args
    tool_name_from: $.tool_call.name
    policy: {id: desk}
  post_tool_call:
    policy_target: $.tool_result
    tool_name_from: $.tool_call.name
    policy: {id: desk}

# A tool that is not listed here is denied.
tools:
  find_order: {}
  refund: {}
