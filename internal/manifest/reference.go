package manifest

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"strings"

	"github.com/libacs/libacs/internal/document"
	"github.com/libacs/libacs/wire"
	"github.com/libacs/libacs/wire/value"
)

// Reference names a parent manifest, a bundle or a prompt.
type Reference struct {
	Position wire.Position
	// Target is a URL if IsURL. In a fetched manifest any target is a URL, and may be relative.
	Target string
	IsURL  bool
	// Pin is the SHA-256 that the bytes must have, or nil.
	Pin []byte
}

// Parents returns the entries of a manifest's extends.
func Parents(manifest *document.Node) ([]Reference, error) {
	var c checker
	parents := c.parents(rootField(manifest).get("extends"))
	return parents, asError(c.sorted())
}

// PinnedURL reads a bundle_url or system_prompt_url of a valid manifest.
func PinnedURL(node *document.Node) Reference {
	return new(checker).urlReference(field{Node: node, at: node.NamePosition})
}

func (c *checker) parents(extends field) (parents []Reference) {
	if !c.is(extends, value.KindArray) {
		return nil
	}
	for _, entry := range extends.items() {
		if entry.Kind() == value.KindObject {
			parents = append(parents, c.urlReference(entry))
			continue
		}
		target := c.text(c.required(entry))
		parents = append(parents, Reference{Position: entry.at, Target: target, IsURL: strings.Contains(target, "://")})
	}
	return parents
}

func (c *checker) urlReference(f field) Reference {
	c.onlyKeys(f, "url", "sha256", "integrity")
	reference := Reference{Position: f.at, Target: c.text(c.required(f.get("url"))), IsURL: true}
	switch digits, integrity := f.get("sha256"), f.get("integrity"); {
	case digits.IsSet() && integrity.IsSet():
		c.malformed(f, "give sha256 or integrity, not both")
	case digits.IsSet():
		if reference.Pin = HexPin(digits.Str()); reference.Pin == nil {
			c.malformed(digits, "must be a string of 64 hexadecimal digits")
		}
	case integrity.IsSet():
		encoded, labelled := strings.CutPrefix(strings.TrimSpace(integrity.Str()), "sha256-")
		pin, err := base64.StdEncoding.DecodeString(encoded)
		if reference.Pin = pin; !labelled || err != nil || len(pin) != sha256.Size {
			c.malformed(integrity, `must be "sha256-" and the digest in base64`)
		}
	}
	return reference
}

// HexPin decodes a SHA-256 digest, or returns nil.
func HexPin(digits string) []byte {
	pin, err := hex.DecodeString(strings.TrimSpace(digits))
	if err != nil || len(pin) != sha256.Size {
		return nil
	}
	return pin
}

func (c *checker) pinnedURL(f field) {
	if !c.is(f, value.KindObject) {
		return
	}
	target := c.urlReference(f).Target
	if address, err := url.Parse(target); target != "" && (err != nil || address.Scheme != "https" || address.Host == "") {
		c.malformed(f.get("url"), "must be an https URL")
	}
	if !f.Get("sha256").IsSet() && !f.Get("integrity").IsSet() {
		c.malformed(f, "needs a pin: sha256 or integrity")
	}
}
