package shell

import (
	"path"
	"slices"
	"strings"
)

// touch notes an effect on each of the files.
func (r *reader) touch(s scope, effect Effect, files ...string) {
	for _, file := range files {
		if file == "" || file == "-" {
			continue
		}
		for _, place := range s.places(file) {
			r.add(effect, place)
			for link, target := range r.links {
				if rest, isThrough := strings.CutPrefix(path.Clean(place)+"/", link+"/"); r.spend(len(place)+8) && isThrough {
					r.add(effect, strings.TrimSuffix(target+"/"+rest, "/"))
				}
			}
		}
	}
}

func (r *reader) add(effect Effect, place string) {
	if !r.spend(stepWork + len(place)) {
		return
	}
	file := File{effect, unmarked(place)}
	// A device has no content to lose or to run later.
	if effect.IsWriting() && strings.HasPrefix(path.Clean(place), "/dev/") {
		file.Effect = Writes
	}
	if strings.Contains(place, unknownMark) {
		file.Path = UnknownPlace + file.Path
	}
	r.Files, r.hasDownloads = append(r.Files, file), r.hasDownloads || file.Effect == Downloads
	r.hasRemoved = r.hasRemoved || effect == Deletes
}

// write remembers a file's text, so that a script can be read when the same command line runs it.
func (r *reader) write(s scope, file, text string) {
	for _, place := range s.places(file) {
		if place = path.Clean(place); !strings.HasPrefix(place, "/dev/") && r.spend(len(r.contents[place])+len(text)) {
			// Either write may have been skipped, so an earlier text stays.
			r.contents[place] += text
		}
	}
}

// contentOf is exact only for a stream, since anything can have changed a file since it was written.
func (r *reader) contentOf(file string) string {
	if file == "/dev/null" {
		return ""
	}
	if text, isKnown := r.contents[file]; isKnown && strings.HasPrefix(file, substituted) {
		return text
	}
	return unknownOutput
}

func (r *reader) writtenTo(s scope, file string) (text string) {
	for _, place := range s.places(file) {
		text += r.contents[path.Clean(place)]
	}
	return text
}

// trees adds, to each path, all that can be below it.
func trees(files []string) (all []string) {
	for _, file := range files {
		if file != "" && file != "-" {
			all = append(all, file, strings.TrimSuffix(file, "/")+"/**")
		}
	}
	return all
}

func treesIf(isRecursive bool, files []string) []string {
	if isRecursive {
		return trees(files)
	}
	return files
}

func (c *call) touches(effect Effect, files ...string) { c.touch(c.scope, effect, files...) }

const downloaders = "curl wget aria2c http https xh fetch nc ncat netcat socat"

// carriesDownload reports whether commands can pass on bytes from the network, by their programs and their files.
func (r *reader) carriesDownload(programs []string, touched []File) bool {
	if slices.ContainsFunc(programs, func(program string) bool { return among(downloaders, program) }) {
		return true
	}
	return r.hasDownloads && slices.ContainsFunc(touched, func(read File) bool {
		return read.Effect == Reads && r.spend(len(r.Files)) && slices.ContainsFunc(r.Files, func(file File) bool {
			return file.Effect == Downloads && path.Clean(file.Path) == path.Clean(read.Path)
		})
	})
}

// markDownloads follows a download into the files that this command has written, such as those of an archive.
func (c *call) markDownloads(first int) {
	if touched := c.Files[first:]; c.carriesDownload(append(slices.Clip(c.at.stdin.from), c.name), touched) {
		for _, file := range touched {
			if file.Effect == Writes && !strings.HasPrefix(file.Path, "/dev/") && c.spend(stepWork) {
				c.Files, c.hasDownloads = append(c.Files, File{Downloads, file.Path}), true
			}
		}
	}
}

// PatchFiles returns the files that a patch changes, in the format of apply_patch or as a unified diff.
func PatchFiles(patch string) (files []File) {
	previous := ""
	for line := range strings.Lines(patch) {
		line = strings.TrimRight(line, "\r\n")
		header, name, _ := strings.Cut(strings.TrimSpace(line), ":")
		switch name = strings.TrimSpace(name); {
		case header == "*** Add File" || header == "*** Update File" || header == "*** Move to":
			files = append(files, File{Writes, name})
		case header == "*** Delete File":
			files = append(files, File{Deletes, name})
		case strings.HasPrefix(line, "+++ ") && strings.HasPrefix(previous, "--- "):
			for _, side := range []string{previous, line} {
				if name, _, _ = strings.Cut(side[len("--- "):], "\t"); name != "/dev/null" {
					files = append(files, File{Writes, strings.TrimPrefix(strings.TrimPrefix(strings.Trim(name, `"`), "a/"), "b/")})
				}
			}
		}
		previous = line
	}
	return files
}
