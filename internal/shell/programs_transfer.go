package shell

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// transferPrograms move files over the network.
func transferPrograms() []program {
	return []program{
		{names: "curl", valued: curlSends + " -o -T -K -X -u -A -b -c -D -e -m -w -x --output --output-dir --upload-file --config --request --user " +
			"--user-agent --cookie --cookie-jar --dump-header --max-time --write-out --proxy --retry --connect-timeout --cert --key --cacert --proto --url", act: curl},
		{names: "wget aria2c", valued: "-O -P -o -i -U -T -t --output-document --directory-prefix --output-file --input-file --post-file --body-file --post-data --header", act: wget},
		{names: "scp", valued: "-i -P -o -F -J -l -c -S", act: transfer},
		{names: "rsync", valued: "-e -f --rsh --exclude --include --filter --exclude-from --include-from --files-from --port", act: transfer},
	}
}

// curlSends has the flags whose value can name a file after an @.
const curlSends = "-d -F -H --data --data-binary --data-ascii --data-urlencode --json --form --header"

// savedAs returns the name that a download gets if none is given.
func savedAs(address string) string {
	address, _, _ = strings.Cut(address, "?")
	return unmarked(path.Base(address))
}

func curl(c *call) {
	c.touches(Reads, c.valuesOf("-T -K --upload-file --config")...)
	for _, sent := range c.valuesOf(curlSends) {
		if at := strings.IndexAny(sent, "@<"); at >= 0 && !strings.ContainsAny(sent[:at], `{" `) {
			file, _, _ := strings.Cut(sent[at+1:], ";")
			c.touches(Reads, file)
		}
	}
	saved := c.valuesOf("-o --output")
	for _, address := range append(c.valuesOf("--url"), c.operands...) {
		if file, isLocal := strings.CutPrefix(address, "file://"); isLocal {
			c.touches(Reads, file)
		}
		if c.has("-O --remote-name --remote-name-all") {
			saved = append(saved, savedAs(address))
		}
	}
	c.touches(Writes, c.valuesOf("-c -D --cookie-jar --dump-header")...)
	c.enter("--output-dir")
	c.touches(Writes, saved...)
}

func wget(c *call) {
	c.touches(Reads, c.valuesOf("-i --input-file --post-file --body-file")...)
	if c.touches(Writes, c.valuesOf("-O -o --output-document --output-file")...); c.valuesOf("-O --output-document") != nil || c.has("--spider") {
		return
	}
	for _, address := range c.operands {
		c.touches(Writes, cmp.Or(append(c.valuesOf("-P --directory-prefix"), ".")...)+"/"+savedAs(address))
	}
}

func isRemote(file string) bool {
	host, _, hasColon := strings.Cut(file, ":")
	return hasColon && !strings.Contains(host, "/")
}

func transfer(c *call) {
	sources, target := c.ends()
	local := slices.DeleteFunc(slices.Clone(sources), isRemote)
	c.touches(Reads, treesIf(c.has("-r -a --recursive --archive"), local)...)
	if c.name == "rsync" && c.has("-n --dry-run") {
		return
	}
	if c.has("--remove-source-files") {
		c.touches(Deletes, trees(local)...)
	}
	if slices.ContainsFunc(c.flags, func(flag string) bool { return strings.HasPrefix(flag, "--del") }) {
		c.touches(Deletes, trees([]string{target})...)
	}
	if isRemote(target) {
		return
	}
	// A source that ends in a slash is copied without its own name.
	if c.arrive(sources, target, true); slices.ContainsFunc(sources, func(source string) bool { return strings.HasSuffix(source, "/") }) {
		c.touches(Writes, trees([]string{target})...)
	}
}
