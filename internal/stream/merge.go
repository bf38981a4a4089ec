package stream

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/libacs/libacs/wire/value"
)

// policy says how the values that chunks give one member become one value.
// Objects merge member by member, and empty values count for nothing.
type policy int

const (
	// constant values may repeat but not change.
	constant policy = iota
	// joined strings are concatenated, and list entries merge by their index.
	joined
	// listed arrays are concatenated.
	listed
	// counted numbers are running totals, so the last one stands.
	counted
	// worst keeps a content filter's most severe finding.
	worst
	// first and last keep that value, and the others as extras.
	first
	last
)

// rule is the policy of a member, and of those below it that it does not name.
type rule struct {
	policy  policy
	members map[string]rule
	// byType tells apart list entries that share an index.
	byType bool
}

// labels name a piece of joined text and are not part of it.
var labels = []string{"id", "type", "role", "name", "format"}

func (r rule) of(name string) rule {
	if own, named := r.members[name]; named {
		return own
	}
	if r.policy == joined && slices.Contains(labels, name) {
		return rule{policy: constant}
	}
	return rule{policy: r.policy}
}

// merged is a member as far as it has been gathered. Adding to it costs the size
// of what is added.
type merged struct {
	kind    value.Kind
	whole   value.Value
	text    []byte
	items   []value.Value
	members map[string]*merged
	entries map[entryKey]*merged
	order   []entryKey
}

type entryKey struct {
	index     int
	entryType string
}

var errChanges = errors.New("it changes between events in a way that cannot be assembled")

func (m *merged) add(name string, v value.Value, r rule, kept *extras) error {
	kind := v.Kind()
	if m.kind = cmp.Or(m.kind, kind); m.kind != kind {
		return errors.New("its type changes between events")
	}
	switch {
	case kind == value.KindObject:
		return m.addMembers(v, r, kept)
	case kind == value.KindString && r.policy == joined:
		m.text = append(m.text, v.Str()...)
	case kind == value.KindArray && r.policy == listed:
		m.items = append(m.items, elementsOf(v)...)
	case kind == value.KindArray && r.policy == joined && !m.whole.Exists() && (m.entries != nil || v.Index(0).Get("index").Exists()):
		return m.addEntries(v, r, kept)
	case !m.whole.Exists() || m.whole == v || (kind == value.KindNumber && r.policy == counted):
		m.whole = v
	case r.policy == first:
		kept.keep(name, v)
	case r.policy == last:
		kept.keep(name, m.whole)
		m.whole = v
	case r.policy == worst && severity(v) >= 0 && severity(m.whole) >= 0:
		if severity(v) > severity(m.whole) {
			m.whole = v
		}
	default:
		return errChanges
	}
	return nil
}

var severities = []string{"false", "true", `"safe"`, `"low"`, `"medium"`, `"high"`}

func severity(v value.Value) int { return slices.Index(severities, v.JSON()) }

func (m *merged) addMembers(object value.Value, r rule, kept *extras) error {
	for name, member := range object.Members() {
		if isEmpty(member) {
			continue
		}
		if m.members == nil {
			m.members = map[string]*merged{}
		}
		if m.members[name] == nil {
			m.members[name] = new(merged)
		}
		if err := m.members[name].add(name, member, r.of(name), kept); err != nil {
			return fmt.Errorf("%s: %w", shown(name), err)
		}
	}
	return nil
}

func (m *merged) addEntries(list value.Value, r rule, kept *extras) error {
	if m.entries == nil {
		m.entries = map[entryKey]*merged{}
	}
	for _, entry := range list.Elements() {
		index, valid := asIndex(entry.Get("index"))
		if !valid {
			return errors.New("an entry has no index")
		}
		key := entryKey{index: index}
		if r.byType {
			key.entryType = entry.Get("type").Str()
		}
		if m.entries[key] == nil {
			m.entries[key], m.order = &merged{kind: value.KindObject}, append(m.order, key)
		}
		if err := m.entries[key].addMembers(entry, r, kept); err != nil {
			return err
		}
	}
	return nil
}

func (m *merged) value() value.Value {
	switch {
	case m.whole.Exists():
		return m.whole
	case m.kind == value.KindString:
		return value.String(string(m.text))
	case m.kind == value.KindArray:
		slices.SortStableFunc(m.order, func(a, b entryKey) int { return cmp.Compare(a.index, b.index) })
		items := m.items
		for _, key := range m.order {
			items = append(items, m.entries[key].value())
		}
		return value.Array(items...)
	}
	return value.Object(m.memberValues())
}

func (m *merged) memberValues() members {
	values := make(members, len(m.members))
	for name, member := range m.members {
		values[name] = member.value()
	}
	return values
}
