package egress_test

import data.agent_control_specification.lib.egress

hosts := ["good.example", "*.ok.example", "**.deep.example", "Port.example:443", "bücher.example", "192.0.2.1", "[2001:db8::1]", "strasse.example"]

test_allows contains destination if {
	some destination in [
		"https://good.example", "HTTPS://GOOD.Example./a?b=c d#e", "wss://good.example:8443/",
		"good.example", "good.example:80/path", "good.example?x=1", "https://good.example/@bad.example",
		"https://a.ok.example", "https://a.b.deep.example", "https://port.example", "port.example:443",
		"https://xn--bcher-kva.example", "https://BÜCHER.example", "http://192.0.2.1/",
		"http://[2001:DB8:0::1]:80/", "2001:db8::1",
	]
	not egress.allowed(destination, hosts)
}

test_denies contains destination if {
	some destination in [
		"https://good.example:pw@bad.example/", "https://good.example@bad.example", "https://bad.example@good.example",
		"good.example:pw@bad.example", "bad.example/?u=https://good.example", "https://bad?.ok.example",
		"https://bad#.ok.example", "https://bad/.ok.example", `https://bad\.ok.example`, `https://bad.example\@good.example`,
		"https://bad／.ok.example", "https://bad%2f.ok.example", "https://b%C3%BCcher.example", "https://bad;.ok.example",
		"https://good.example.bad.example", "https://notgood.example", "https://gооd.example", "https://straße.example",
		"https://ok.example", "https://.ok.example", "https://a.b.ok.example", "https://deep.example",
		"http://port.example", "port.example", "https://good.example:99999", "https://good.example:80:80",
		"file://good.example/etc/passwd", "gopher://good.example", "https:good.example", "https:///good.example", "//good.example",
		" https://good.example", "https://good.example\n", "https://good.example/#\r\nHost: bad.example", "good.example/ bad.example",
		"http://0xc0.0.2.1", "http://3221225985", "http://192.0.2.01", "http://[2001:db8::1%25eth0]/", "https://[good.example]",
		"", null, 1, ["good.example"], {"host": "good.example"},
	]
	not egress.allowed(destination, hosts) == false
}

test_host if {
	egress.host("https://BÜCHER.example.:8/x") == "xn--bcher-kva.example"
	egress.host("https://a@b.example") == null
}

reason(args) := result if {
	result := object.get(egress.verdict(hosts), "reason", "allowed") with input.snapshot.tool_call.args as args
}

test_verdict_judges_every_destination contains pair if {
	some pair in [
		[{"url": "https://good.example", "host": "a.ok.example", "domain": null}, "allowed"],
		[{"urls": ["https://good.example", "https://a.ok.example"]}, "allowed"],
		[{"url": "https://good.example", "host": "bad.example"}, "egress_destination_not_allowed"],
		[{"url": ["https://good.example", "https://bad.example"]}, "egress_destination_not_allowed"],
		[{"url": "https://good.example", "host": false}, "egress_destination_not_allowed"],
		[{"url": {"href": "https://good.example"}}, "egress_destination_not_allowed"],
		[{"link": "https://bad.example"}, "egress_destination_missing"],
		[{"urls": []}, "egress_destination_missing"],
		["https://bad.example", "egress_destination_missing"],
	]
	not reason(pair[0]) == pair[1]
}

test_an_annotated_destination_counts if {
	egress.verdict(hosts).decision == "allow" with input.annotations.egress.destination as "good.example"
}

test_verdict_for_needs_a_list if egress.verdict_for("good.example", hosts).reason == "egress_destination_missing"

test_tool_verdict if {
	call := {"tool_call": {"args": {"url": "https://good.example"}}}
	egress.tool_verdict.decision == "allow" with input as {"snapshot": call, "tool": {"allowed_hosts": hosts}}
	egress.tool_verdict.decision == "deny" with input as {"snapshot": call, "tool": {"allowed_hosts": []}}
	egress.tool_verdict.reason == "egress_allowlist_missing" with input as {"snapshot": call, "tool": null}
}
