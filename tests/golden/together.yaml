# Three annotators that can run together, and one that must wait. The reason joins their outputs.
agent_control_specification_version: 0.5.0-alpha.1
annotators: {a: {type: classifier}, b: {type: classifier}, c: {type: classifier}, d: {type: classifier}}
policies:
  join:
    type: rego
    query: '{"decision": "allow", "reason": concat("", [input.annotations[name] | some name in ["a", "b", "c", "d"]])}'
intervention_points:
  input:
    policy_target: $.input
    policy: {id: join}
    annotations:
      a: {from: $target}
      b: {from: $target}
      c: {from: $target}
      d: {from: $pi.annotations.b, needs: [b]}
