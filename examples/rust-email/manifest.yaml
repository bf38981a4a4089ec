agent_control_specification_version: 0.3.1-beta
policies:
  email: {type: rego, bundle: policy}
tools:
  send_email: {}
intervention_points:
  pre_tool_call:
    policy_target: $.tool_call.args
    tool_name_from: $.tool_call.name
    policy: {id: email, query: data.email.before}
  post_tool_call:
    policy_target: $.tool_result
    policy: {id: email, query: data.email.after}
