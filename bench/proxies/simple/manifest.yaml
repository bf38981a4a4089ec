agent_control_specification_version: 0.3.1-beta
policies:
  simple: {type: rego, bundle: policy, query: data.simple.verdict}
intervention_points:
  pre_model_call: {policy: {id: simple}, policy_target: $.model_request}
  post_model_call: {policy: {id: simple}, policy_target: $.model_response}
  pre_tool_call: {policy: {id: simple}, policy_target: $.tool_call.args}
  post_tool_call: {policy: {id: simple}, policy_target: $.tool_result}
