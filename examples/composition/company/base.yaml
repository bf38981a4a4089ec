# What every agent of the company must obey. A manifest that extends this one can
# add to it, and cannot change it.
agent_control_specification_version: "0.3.1-beta"
policies:
  no_personal_data:
    type: rego
    bundle: ./policy
    query: data.company.verdict
intervention_points:
  output:
    policy_target: $.output
    policy: {id: no_personal_data}
