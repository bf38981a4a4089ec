agent_control_specification_version: 0.3.1-beta
policies:
  chat: {type: rego, bundle: policy, query: data.chat.verdict}
tools:
  pay: {}
  fetch: {}
  send: {}
intervention_points:
  pre_model_call: {policy: {id: chat}, policy_target: $.model_request}
  post_model_call: {policy: {id: chat}, policy_target: $.model_response}
  pre_tool_call: {policy: {id: chat}, policy_target: $.tool_call.args, tool_name_from: $.tool_call.name}
  post_tool_call: {policy: {id: chat}, policy_target: $.tool_result, tool_name_from: $.tool_call.name}
