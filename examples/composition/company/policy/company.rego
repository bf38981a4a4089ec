package company

import data.agent_control_specification.lib.redact

verdict := redact.verdict({"patterns": redact.personal_data})
