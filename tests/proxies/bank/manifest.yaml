agent_control_specification_version: 0.3.1-beta
policies:
  bank: {type: rego, bundle: policy}
tools:
  pay: {}
  statement: {}
intervention_points:
  pre_tool_call:
    policy: {id: bank, query: data.bank.pre}
    policy_target: $.tool_call.args
    tool_name_from: $.tool_call.name
  post_tool_call:
    policy: {id: bank, query: data.bank.post}
    policy_target: $.tool_result.content[0].text
