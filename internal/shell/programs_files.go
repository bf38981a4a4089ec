package shell

import (
	"path"
	"strings"
)

// filePrograms change files.
func filePrograms() []program {
	return []program{
		{names: "rm grm", act: func(c *call) { c.touches(Deletes, treesIf(c.has("-r -R --recursive"), c.operands)...) }},
		{names: "rmdir unlink", act: func(c *call) { c.touches(Deletes, c.operands...) }},
		{names: "rimraf del-cli trash trash-put", act: func(c *call) { c.touches(Deletes, trees(c.operands)...) }},
		{names: "shred srm", valued: "-n -s --iterations --size", act: emptying},
		{names: "truncate", valued: "-s -r --size --reference", act: emptying},
		{names: "touch", valued: "-d -t -r --date --reference", act: writing},
		{names: "mkdir mkfifo", valued: "-m --mode", act: func(c *call) {
			for _, folder := range c.operands {
				if places := c.scope.places(folder); len(places) == 1 && c.name == "mkdir" {
					c.made[path.Clean(places[0])] = true
				}
			}
			writing(c)
		}},
		{names: "chmod chown chgrp chattr setfacl", act: changeMode},
		{names: "tee sponge", act: tee},
		{names: "dd", act: dd},
		{names: "cp install", valued: "-t -S -m -o -g --target-directory --suffix --mode --owner --group", act: copyFiles},
		{names: "mv", valued: "-t -S --target-directory --suffix", act: move},
		{names: "ln link", valued: "-t -S --target-directory --suffix", act: link},
		{names: "tar gtar bsdtar", valued: "-f -C -T -X -I --file --directory --exclude --files-from --to-command --use-compress-program --strip-components", act: tar},
		{names: "zip", valued: "-x -i -P", act: func(c *call) {
			c.touches(Writes, c.operand(0))
			if c.touches(Reads, trees(c.after(1))...); c.has("-m --move") {
				c.touches(Deletes, trees(c.after(1))...)
			}
		}},
		{names: "unzip", valued: "-d -P", act: func(c *call) {
			if c.touches(Reads, c.operand(0)); !c.has("-l -t -p -v") {
				c.enter("-d")
				c.touches(Writes, ".")
			}
		}},
		{names: "gzip gunzip bzip2 bunzip2 xz unxz zstd", act: func(c *call) {
			if reading(c); !c.has("-c -l -t --stdout") {
				writing(c)
			}
		}},
		{names: "patch", valued: "-p -i -d -o --input --directory --output", act: func(c *call) {
			c.enter("-d --directory")
			c.touches(Writes, append(c.valuesOf("-o --output"), c.operand(0))...)
			c.applyPatch(c.at.stdin.text)
		}},
		{names: "apply_patch applypatch", act: func(c *call) { c.applyPatch(c.operand(0) + "\n" + c.at.stdin.text) }},
	}
}

func writing(c *call)  { c.touches(Writes, c.operands...) }
func emptying(c *call) { c.touches(Empties, c.operands...) }

func (c *call) applyPatch(patch string) {
	for _, file := range PatchFiles(patch) {
		c.touches(file.Effect, file.Path)
	}
}

func changeMode(c *call) {
	files := c.after(1)
	// A mode such as -x looks like a flag.
	if c.has("-x -w -r -i --reference") {
		files = c.operands
	}
	c.touches(Writes, treesIf(c.has("-R --recursive"), files)...)
}

func tee(c *call) {
	input := c.input()
	if writing(c); strings.TrimSpace(input) == "" && !c.has("-a --append") {
		emptying(c)
	}
	for _, file := range c.operands {
		c.write(c.scope, file, input)
	}
	c.result.printed = input
}

const endlessDevices = "/dev/null /dev/zero /dev/random /dev/urandom"

func dd(c *call) {
	effect := Writes
	for _, operand := range c.operands {
		if source, isSource := strings.CutPrefix(operand, "if="); isSource {
			if c.touches(Reads, source); among(endlessDevices, source) {
				effect = Empties
			}
		}
	}
	for _, operand := range c.operands {
		if target, isTarget := strings.CutPrefix(operand, "of="); isTarget {
			c.touches(Writes, target)
			c.touches(effect, target)
		}
	}
}

// ends returns what is copied, moved or linked, and where to.
func (c *call) ends() (sources []string, target string) {
	if folders := c.valuesOf("-t --target-directory"); folders != nil {
		return c.operands, folders[0]
	}
	if last := len(c.operands) - 1; last > 0 {
		return c.operands[:last], c.operands[last]
	}
	return c.operands, "."
}

// arrive writes both the target and the source's name in it, since the target may be a folder.
func (c *call) arrive(sources []string, target string, isRecursive bool) {
	// A folder of settings may not exist yet, and then the source becomes it.
	name := target[strings.LastIndex(target, "/")+1:]
	c.touches(Writes, treesIf(isRecursive && strings.HasPrefix(name, ".") && strings.Trim(name, ".") != "", []string{target})...)
	for _, source := range sources {
		name := path.Base(source)
		if strings.Contains(name, unknownMark) {
			name = "*"
		}
		c.touches(Writes, treesIf(isRecursive, []string{strings.TrimSuffix(target, "/") + "/" + name})...)
	}
}

func copyFiles(c *call) {
	sources, target := c.ends()
	if c.name == "install" && c.has("-d --directory") {
		writing(c)
		return
	}
	if c.has("-l -s --link --symbolic-link") {
		c.touches(Writes, sources...)
	}
	isRecursive := c.has("-r -R -a --recursive --archive")
	c.touches(Reads, treesIf(isRecursive, sources)...)
	if c.arrive(sources, target, isRecursive); c.has("-T --no-target-directory") {
		c.touches(Writes, trees([]string{target})...)
	}
	if len(sources) == 1 && among(endlessDevices, sources[0]) {
		c.touches(Empties, target)
	}
}

// move reads its sources too, since a secret under a new name is no longer known for one.
func move(c *call) {
	sources, target := c.ends()
	if target == "/dev/null" {
		c.touches(Deletes, trees(sources)...)
	}
	c.hasRemoved = true
	c.touches(Reads, sources...)
	for _, source := range sources {
		c.touches(Writes, treesIf(!HasWildcard(source), []string{source})...)
	}
	c.arrive(sources, target, true)
}

func link(c *call) {
	sources, target := c.ends()
	c.touches(Reads, sources...)
	// Nothing shows later that a hard link is the same file.
	if c.arrive(sources, target, true); !c.has("-s --symbolic") {
		c.touches(Writes, sources...)
		return
	}
	for _, source := range sources {
		for _, name := range append(c.scope.places(target), c.scope.places(target+"/"+path.Base(source))...) {
			if name = path.Clean(name); target == "." && name == path.Clean(c.scope.folders[0]) {
				continue
			}
			if c.links[name] = source; !strings.HasPrefix(source, "/") && !strings.HasPrefix(source, unknownMark) {
				c.links[name] = path.Dir(name) + "/" + source
			}
		}
	}
}

func tar(c *call) {
	// The first word may be flags without a dash.
	if len(c.args) > 0 && !strings.HasPrefix(c.args[0], "-") {
		letters := strings.ReplaceAll(c.args[0], "f", "") + strings.Repeat("f", min(strings.Count(c.args[0], "f"), 1))
		c.arguments = programOf(c.name).arguments(append([]string{"-" + letters}, c.args[1:]...))
	}
	for _, value := range c.values {
		if code, runs := strings.CutPrefix(value.text, "exec="); runs || among("-I --to-command --use-compress-program", value.flag) {
			c.runCode(code, nil)
		}
	}
	archives, isCreating := c.valuesOf("-f --file"), c.has("-c -r -u --create --append --update")
	if isCreating {
		c.touches(Writes, archives...)
	} else {
		c.touches(Reads, archives...)
	}
	c.enter("-C --directory")
	if isCreating {
		c.touches(Reads, trees(c.operands)...)
	} else if c.has("-x --extract --get") && !c.has("-O --to-stdout") {
		c.touches(Writes, append(c.operands, ".")...)
	}
	if c.has("--remove-files") {
		c.touches(Deletes, trees(c.operands)...)
	}
}
