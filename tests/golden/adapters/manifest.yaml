agent_control_specification_version: 0.3.1-beta
policies:
  rules: {type: rego, bundle: policy, query: data.adapters.verdict}
tools:
  delete_files: {}
  fetch_page: {}
  ping: {}
  refund: {}
  send_email: {}
intervention_points:
  input: {policy_target: $.input, policy: {id: rules}}
  pre_model_call: {policy_target: $.model_request, policy: {id: rules}}
  post_model_call: {policy_target: $.model_response, policy: {id: rules}}
  pre_tool_call: {policy_target: $.tool_call.args, tool_name_from: $.tool_call.name, policy: {id: rules}}
  post_tool_call: {policy_target: $.tool_result, tool_name_from: $.tool_call.name, policy: {id: rules}}
  output: {policy_target: $.output, policy: {id: rules}}
