agent_control_specification_version: "0.3.1-beta"
policies:
  asking: {type: rego, bundle: ./policy, query: data.asking.verdict}
intervention_points:
  input: {policy_target: $.input, policy: {id: asking}}
  pre_model_call: {policy_target: $.model_request, policy: {id: asking}}
  post_model_call: {policy_target: $.model_response, policy: {id: asking}}
  pre_tool_call: {policy_target: $.tool_call.args, policy: {id: asking}}
  post_tool_call: {policy_target: $.tool_result, policy: {id: asking}}
  output: {policy_target: $.output, policy: {id: asking}}
