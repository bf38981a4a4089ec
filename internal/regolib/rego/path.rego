# The files that a tool call touches, whether by a file tool, a patch or a command line.
package agent_control_specification.lib.path

import rego.v1

reads := _touched.reads

writes := _touched.writes

names := _touched.names

runs := _touched.runs

deletes := _touched.deletes

empties := _touched.empties

reverts := _touched.reverts

downloads := _touched.downloads

deletes_many := _touched.deletes_many

matches(files, patterns) := acs.path.matches(files, patterns, _workspace)

outside(files, folders) := acs.path.outside(files, folders, _workspace)

_touched := acs.path.touched(object.get(input, ["snapshot", "tool_call"], null), _workspace)

_workspace := object.get(input, ["snapshot", "workspace"], null)
