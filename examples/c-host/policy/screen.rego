package screen

default verdict := {"decision": "deny", "reason": "secret_in_input"}

verdict := {"decision": "allow"} if input.annotations.secrets.found == false
