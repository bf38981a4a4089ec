package labels

import data.agent_control_specification.lib.ifc

# Denies unless the tool is cleared for everything the conversation has seen.
before_call := ifc.flow_verdict

# With no default, a tool that declares no labels is denied.
after_call := {"decision": "allow", "result_labels": input.tool.security_labels}
