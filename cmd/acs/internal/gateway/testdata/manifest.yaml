agent_control_specification_version: 0.3.1-beta
policies:
  guard: {type: rego, bundle: policy, query: data.guard.verdict}
intervention_points:
  input: {policy: {id: guard}, policy_target: $.input}
  pre_model_call: {policy: {id: guard}, policy_target: $.model_request}
  post_model_call: {policy: {id: guard}, policy_target: $.model_response}
  output: {policy: {id: guard}, policy_target: $.output}
  pre_tool_call: {policy: {id: guard}, policy_target: $.tool_call.args}
  post_tool_call: {policy: {id: guard}, policy_target: $.tool_result}
